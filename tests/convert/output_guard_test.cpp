#include <fcntl.h>

#include "io/os/file.h"
#include "tests/support/tiny_checkpoint.h"
#include "togguf/container.h"
#include "togguf/convert.h"
#include "togguf/edit.h"
#include "togguf/ollama.h"
#include "togguf/verify.h"

namespace togguf::test {
namespace {

class Outputs : public WithTinyCheckpoint {
 protected:
  template <typename Command>
  void expect_spared(const Path& input, const Command& command) {
    const std::string before = contents(input);
    EXPECT_THAT(error_of(command), testing::HasSubstr("[output-is-input]")) << input;
    EXPECT_TRUE(contents(input) == before) << input;
  }

  Path template_ = scratch_.write("chat.jinja", "{{ messages }}");
};

TEST_F(Outputs, NeverLandOnAFileThatWasRead) {
  const Path rules = scratch_.write("rules", "^output=q8_0");
  create_hard_link(shard_, scratch_ / "twin.gguf");
  const Path unread = scratch_.write("model/LICENSE", "mine");
  for (const Path& input : {template_, rules, shard_, scratch_ / "twin.gguf", model_ / "config.json", unread}) {
    const ConvertOptions options = {.source = model_,
                                    .output = input,
                                    .quantize = {.tensor_types = {{.file = rules}}},
                                    .edits = {.chat_template = template_}};
    expect_spared(input, [&] { convert_model(options); });
    ConvertOptions fitted = options;
    fitted.output = output_;
    fitted.quantize.fit = uint64_t{1} << 30;
    fitted.quantize.save_recipe = input;
    expect_spared(input, [&] { convert_model(fitted); });
  }
}

TEST_F(Outputs, AreGuardedInEveryCommand) {
  convert_model({.source = model_, .output = output_});
  expect_spared(template_, [&] { edit_metadata({output_, template_, {.chat_template = template_}}); });
  const Path tokenizer = model_ / "tokenizer.json";
  scratch_.write("files/a", "a");
  expect_spared(tokenizer,
                [&] { pack_container({.folder = scratch_ / "files", .output = tokenizer, .vocabulary = model_}); });
  expect_spared(shard_,
                [&] { verify_models({.files = {output_}, .source = model_, .report = shard_, .no_runtime = true}); });
  const Path modelfile = scratch_.write("Modelfile", "FROM ./model");
  expect_spared(modelfile, [&] {
    create_ollama_model({.name = "m",
                         .modelfile = modelfile,
                         .store = scratch_ / "store",
                         .quantize = {.fit = uint64_t{1} << 30, .save_recipe = modelfile},
                         .ollama_version = "newest"});
  });
}

TEST_F(Outputs, WorkFilesTakeNoNameOfAnInput) {
  for (const char* suffix : {".partial", ".journal", ".journal.togguf-new", ".lock", ".sha256"}) {
    const Path input = scratch_.write(output_.filename().string() + suffix, "{{ messages }}");
    expect_spared(input, [&] {
      convert_model({.source = model_, .output = output_, .edits = {.chat_template = input}, .checksums = true});
    });
    remove(input);
  }
  const Path unfinished = scratch_ / "copy.gguf.unfinished";
  convert_model({.source = model_, .output = unfinished});
  expect_spared(unfinished, [&] { edit_metadata({unfinished, scratch_ / "copy.gguf"}); });

  const Path lock = scratch_.write("out.gguf.lock", "another program's");
  EXPECT_THAT(error_of([&] { convert_model({.source = model_, .output = output_}); }),
              testing::HasSubstr("is not togguf's"));
  EXPECT_EQ(contents(lock), "another program's");
}

TEST_F(Outputs, MustBeFilesInFoldersThatExist) {
  const auto refusal = [&](const Path& output) { return error_of([&] { convert_model({model_, output}); }); };
  EXPECT_THAT(refusal(scratch_.path()), testing::HasSubstr("is a folder"));
  EXPECT_THAT(refusal(scratch_ / "nowhere/out.gguf"), testing::HasSubstr("there is no folder"));
  EXPECT_EQ(refusal(model_ / "out.gguf"), "");
  EXPECT_EQ(refusal(model_ / "out.gguf"), "") << "an older output among the checkpoint's files";
}

TEST_F(Outputs, ALinkToAnOpenDescriptorIsNotReplaced) {
  const io::File redirected(scratch_ / "redirected", O_WRONLY | O_CREAT);
  create_symlink(Path(fmt::format("/proc/self/fd/{}", redirected.descriptor())), scratch_ / "stdout");
  EXPECT_THAT(error_of([&] { convert_model({model_, scratch_ / "stdout"}); }), testing::HasSubstr("a device"));
  EXPECT_TRUE(is_symlink(scratch_ / "stdout"));
}

}  // namespace
}  // namespace togguf::test
