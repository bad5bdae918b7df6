#include "base/json.h"
#include "tests/support/tiny_checkpoint.h"
#include "togguf/container.h"
#include "togguf/convert.h"
#include "togguf/edit.h"
#include "togguf/families.h"
#include "togguf/inspect.h"
#include "togguf/ollama.h"
#include "togguf/verify.h"

namespace togguf::test {
namespace {

using InstalledLibrary = WithTinyCheckpoint;

template <typename Action>
std::pair<ErrorKind, std::string> failure_of(const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return {failure.kind(), failure.code()};
  }
  return {};
}

TEST_F(InstalledLibrary, DoesWhatEachCommandDoes) {
  const uint64_t size = convert_model({.source = model_, .types = {"q4_k_m"}, .dry_run = true}).files.at(0).bytes;
  std::vector<std::string> rules;
  const ConvertReport report =
      convert_model({.source = model_, .output = output_, .quantize = {.fit = size}, .checksums = true},
                    {.on_fitted_rule = [&](const std::string& rule) { rules.push_back(rule); }});
  EXPECT_LE(file_size(output_), size);
  EXPECT_THAT(rules, testing::AllOf(testing::Not(testing::IsEmpty()), report.fitted_rules));
  EXPECT_EQ(Json::parse(to_json(report), "").get<uint64_t>("bytes_written"), report.totals.bytes_written);

  EXPECT_EQ(edit_metadata({.file = output_, .edits = {.set = {"general.name=mine"}}}).way, EditReport::Way::in_place);
  EXPECT_EQ(Json::parse(to_json(inspect_model(output_)), "").get<std::string>("name"), "mine");
  EXPECT_FALSE(verify_models({.files = {output_}, .source = model_, .no_runtime = true}).failed);

  const Path modelfile = scratch_.write("Modelfile", "FROM out.gguf");
  EXPECT_TRUE(exists(create_ollama_model(
                         {.name = "m", .modelfile = modelfile, .store = scratch_ / "store", .ollama_version = "newest"})
                         .manifest));
  const uint64_t packed = pack_container({model_, scratch_ / "packed.gguf"}).files;
  EXPECT_EQ(unpack_container({scratch_ / "packed.gguf", scratch_ / "unpacked"}).files, packed);
  EXPECT_THAT(list_families(), testing::Contains(testing::Field(&ModelFamily::gguf_architecture, "qwen3moe")));
}

TEST_F(InstalledLibrary, FailuresHaveAKindAndACode) {
  using testing::Pair;
  const auto converting = [&](ConvertOptions options, const Observer& observer = {}) {
    options.source = model_;
    return failure_of([&] { convert_model(options, observer); });
  };
  EXPECT_THAT(converting({}), Pair(ErrorKind::usage, "needs-output"));
  EXPECT_THAT(converting({.output = output_, .types = {"q9"}}), Pair(ErrorKind::usage, "unknown-type"));
  EXPECT_THAT(converting({.output = output_, .part = {.index = 2, .count = 2}}), Pair(ErrorKind::usage, "bad-usage"));
  EXPECT_THAT(converting({.output = output_, .types = {"iq1_s"}}), Pair(ErrorKind::input, "needs-imatrix"));
  EXPECT_THAT(converting({.output = output_, .quantize = {.imatrix = "none"}}), Pair(ErrorKind::system, "not-found"));
  const std::atomic<bool> stop = true;
  EXPECT_THAT(converting({.output = output_}, {.stop = &stop}), Pair(ErrorKind::interrupted, "interrupted-resumable"));
}

}  // namespace
}  // namespace togguf::test
