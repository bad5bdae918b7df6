#include <fcntl.h>
#include <unistd.h>

#include "base/sha256.h"
#include "io/checkpoint/weights.h"
#include "tests/support/tiny_checkpoint.h"
#include "togguf/convert.h"
#include "togguf/edit.h"
#include "togguf/ollama.h"
#include "togguf/verify.h"

namespace togguf::test {
namespace {

class Downloads : public WithTinyCheckpoint {
 protected:
  Notices convert() { return convert_model({.source = model_, .output = output_, .types = {"q4_0"}}).notices; }

  // The codes of the checks that failed.
  std::vector<std::string> faults(const std::optional<Path>& source = std::nullopt) {
    const VerifyReport report = verify_models({.files = {output_}, .source = source, .no_runtime = true});
    std::vector<std::string> codes;
    for (const VerifiedLayer& layer : report.files.at(0).layers) {
      for (const Check& check : layer.checks) {
        if (check.status == CheckStatus::failed) codes.push_back(check.code);
      }
    }
    return codes;
  }

  io::ByteRange expert_bytes() const {
    const std::vector<io::StoredTensor> tensors = io::read_weights(model_);
    return std::ranges::find(tensors, "model.layers.0.mlp.experts.1.down_proj.weight", &io::StoredTensor::name)->bytes;
  }

  static void flip_a_bit(const Path& path, uint64_t offset) {
    const io::File file(path, O_RDWR);
    file.write_at(offset, std::string(1, static_cast<char>(file.read_at(offset, 1)[0] ^ 1)));
  }

  // As huggingface_hub stores them: small files by Git's hash, weights by SHA-256.
  void move_into_cache() {
    for (const auto& entry : std::vector(std::filesystem::directory_iterator(model_), {})) {
      const std::string bytes = contents(entry);
      const std::string name = entry == shard_ ? sha256(bytes) : git_blob_id(bytes);
      scratch_.write("blobs/" + name, bytes);
      remove(entry);
      create_symlink(Path("../blobs") / name, entry);
    }
  }
};

TEST_F(Downloads, ASoundOneGivesNoNotice) {
  move_into_cache();
  EXPECT_THAT(texts_of(convert()), testing::IsEmpty());
  EXPECT_THAT(faults(model_), testing::IsEmpty());
  EXPECT_EQ(git_blob_id("hello\n"), "ce013625030ba8dba906f756967f9e9ca394464a");
}

TEST_F(Downloads, AHoleIsNoticed) {
  const std::string bytes = contents(shard_);
  const uint64_t hole = round_up(expert_bytes().offset, 4096);
  const io::File file(shard_, O_WRONLY | O_TRUNC);
  file.write_at(0, std::string_view(bytes).substr(0, hole));
  file.write_at(hole + 32768, std::string_view(bytes).substr(hole + 32768));
  EXPECT_THAT(convert(), has_notice("zeros-in-shard"));
}

TEST_F(Downloads, AnExpertOfZerosIsNoticedAndFailsVerifyEvenBesideItsSource) {
  const io::ByteRange expert = expert_bytes();
  io::File(shard_, O_WRONLY).write_at(expert.offset, std::string(expert.size, '\0'));
  EXPECT_THAT(convert(), has_notice("zeros-in-shard"));
  EXPECT_THAT(faults(), testing::ElementsAre("zero-matrix"));
  EXPECT_THAT(faults(model_), testing::ElementsAre("zero-matrix"));
}

TEST_F(Downloads, ZerosMayStandInForKeysThatALayerShares) {
  const std::vector<io::StoredTensor> tensors = io::read_weights(model_);
  const io::ByteRange keys =
      std::ranges::find(tensors, "model.layers.0.self_attn.k_proj.weight", &io::StoredTensor::name)->bytes;
  io::File(shard_, O_WRONLY).write_at(keys.offset, std::string(keys.size, '\0'));
  convert();
  EXPECT_THAT(faults(), testing::ElementsAre("zero-matrix"));
  edit_metadata({.file = output_, .edits = {.set = {"qwen3moe.attention.shared_kv_layers=u32:1"}}});
  EXPECT_THAT(faults(), testing::IsEmpty());
}

TEST_F(Downloads, ABlobThatLostItsHashIsFound) {
  move_into_cache();
  flip_a_bit(shard_, expert_bytes().offset);
  EXPECT_THAT(convert(), has_notice("blob-changed"));
  EXPECT_THAT(faults(model_), testing::ElementsAre("wrong-digest"));
}

TEST_F(Downloads, AnEditedConfigInTheCacheOnlyGivesANotice) {
  move_into_cache();
  const Path config = model_ / "config.json";
  io::File(config, O_WRONLY).write_at(file_size(config), "\n");
  EXPECT_THAT(convert(), has_notice("blob-changed"));
  EXPECT_THAT(faults(model_), testing::IsEmpty());
}

TEST_F(Downloads, AFileThatDiffersFromItsChecksumListFailsVerify) {
  convert_model({.source = model_, .output = output_, .checksums = true});
  EXPECT_THAT(faults(), testing::IsEmpty());
  flip_a_bit(output_, file_size(output_) - 4096);
  EXPECT_THAT(faults(), testing::ElementsAre("wrong-digest"));
}

TEST_F(Downloads, ACutChatTemplateIsFoundByEveryCommand) {
  const Path cut = scratch_.write("model/chat_template.jinja", "{% for m in messages %}{{ m['con");
  EXPECT_THAT(convert(), has_notice("broken-chat-template"));
  EXPECT_THAT(faults(), testing::ElementsAre("broken-chat-template"));
  EXPECT_THAT(error_of([&] { edit_metadata({.file = output_, .edits = {.chat_template = cut}}); }),
              testing::HasSubstr("[broken-chat-template]"));
}

TEST_F(Downloads, MissingTokenizerSettingsAreNoticed) {
  scratch_.write("model/tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  EXPECT_THAT(texts_of(convert()), testing::Contains(testing::HasSubstr("is chat_template.jinja missing?")));
  remove(model_ / "tokenizer_config.json");
  scratch_.write("model/chat_template.jinja", "{{ messages }}");
  EXPECT_THAT(texts_of(convert()), testing::Contains(testing::HasSubstr("has no tokenizer_config.json")));
}

TEST_F(Downloads, StrictVerifyFailsWhatItCouldNotCheck) {
  convert();
  const VerifyReport report = verify_models({.files = {output_}, .strict = true, .no_runtime = true});
  EXPECT_TRUE(report.failed);
  EXPECT_THAT(report.files.at(0).verdict, testing::HasSubstr("not fully checked: graph, dispatch"));
}

class Pipes : public WithTinyCheckpoint {
 protected:
  ~Pipes() override {
    for (const int descriptor : descriptors_) close(descriptor);
  }

  Path piped(std::string_view text) {
    std::array<int, 2> ends = {};
    EXPECT_EQ(pipe(ends.data()), 0);
    EXPECT_EQ(write(ends[1], text.data(), text.size()), static_cast<ssize_t>(text.size()));
    close(ends[1]);
    return fmt::format("/dev/fd/{}", descriptors_.emplace_back(ends[0]));
  }

  std::vector<int> descriptors_;
};

TEST_F(Pipes, ServeAsSmallTextsAndAreReadOnce) {
  const ConvertReport report = convert_model({.source = model_,
                                              .output = scratch_ / "{type}.gguf",
                                              .types = {"q8_0", "q4_0"},
                                              .quantize = {.tensor_types = {{.file = piped("token_embd=f32")}}},
                                              .edits = {.chat_template = piped("\xEF\xBB\xBF{{ piped }}\r\n")}});
  for (const ConvertedFile& file : report.files) {
    EXPECT_NE(contents(file.path).find("{{ piped }}\n"), std::string::npos);
    EXPECT_EQ(std::ranges::find(file.tensors, "token_embd.weight", &ConvertedTensor::name)->type, "F32");
  }
  const Path modelfile = piped("FROM " + relative(model_).string());
  EXPECT_TRUE(exists(create_ollama_model(
                         {.name = "m", .modelfile = modelfile, .store = scratch_ / "store", .ollama_version = "newest"})
                         .manifest));
  EXPECT_THAT(
      error_of([&] {
        convert_model({.source = model_, .output = output_, .quantize = {.tensor_types = {{.file = "/dev/zero"}}}});
      }),
      testing::HasSubstr("limit"));
}

}  // namespace
}  // namespace togguf::test
