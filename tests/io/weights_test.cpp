#include "io/checkpoint/weights.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "io/checkpoint/unwritten.h"
#include "io/store/hub_cache.h"
#include "tests/support/scratch.h"
#include "tests/support/weights.h"

namespace togguf::io {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using FolderContents = std::vector<std::pair<std::string, std::string>>;

std::string file_holding(const std::string& tensor) {
  return test::safetensors_bytes({test::weight(tensor, {1}, {1})});
}

std::pair<std::string, std::string> index_naming(std::string_view first, std::string_view second) {
  return {"model.safetensors.index.json", fmt::format(R"({{"weight_map":{{"a":"{}","b":"{}"}}}})", first, second)};
}

// The tensors' names, or the error.
std::string weights_in(const FolderContents& files) {
  const test::Scratch scratch;
  for (const auto& [name, bytes] : files) scratch.write(name, bytes);
  std::vector<std::string> names;
  const std::string error = test::error_of([&] {
    for (const StoredTensor& tensor : read_weights(scratch.path())) names.push_back(tensor.name);
  });
  return error + join(names, " ");
}

TEST(Weights, AnUntidyFolderGivesTheTensorsOfACleanOne) {
  const std::string a = file_holding("a");
  const std::string b = file_holding("b");
  const std::string both = test::safetensors_bytes({test::weight("b", {1}, {1}), test::weight("a", {1}, {1})});
  const std::vector<FolderContents> folders = {
      {{"model.safetensors", both}, index_naming("gone-1", "gone-2"), {"model-00001-of-00002.safetensors", "stale"}},
      {{"model.safetensors", both},
       {"consolidated.safetensors", "x"},
       {"pytorch_model.bin", "x"},
       {"._model.safetensors", "x"}},
      {index_naming("z", "./sub/y"), {"z", a}, {"sub/y", b}, {"model-00001-of-00001.safetensors", "stale"}},
      {index_naming("z", "./z"), {"z", both}},
      {{"model-00001-of-00002.safetensors", b},
       {"model-00002-of-00002.safetensors", a},
       {"model-old.safetensors", "x"}},
      {{"model-00000-of-00001.safetensors", b}, {"model-00001-of-00001.safetensors", a}},
      {{"model-1-of-000002.safetensors", b}, {"model-2-of-000002.safetensors", a}},
      {{"model.safetensors-00001-of-00002.safetensors", b}, {"model.safetensors-00002-of-00002.safetensors", a}},
      {index_naming("model.safetensors", "mtp"), {"model.safetensors", a}, {"mtp", b}},
      {{"model.safetensors", both}, {"model.safetensors.index.json", "{"}},
      {{"model-head.safetensors", b}, {"model-body.safetensors", a}},
  };
  for (const FolderContents& folder : folders) EXPECT_EQ(weights_in(folder), "a b") << folder.front().first;
}

TEST(Weights, AnIncompleteOrAmbiguousFolderIsRefusedByName) {
  const std::string a = file_holding("a");
  const std::vector<std::pair<FolderContents, std::string>> cases = {
      {{{"config.json", "{}"}}, "has no weights"},
      {{{"model.fp16.safetensors", a}}, "if model.fp16.safetensors is whole"},
      {{index_naming("x", "y")}, "download x, y"},
      {{index_naming("model.safetensors", "y"), {"model.safetensors", a}}, "download y"},
      {{{"zero_to_fp32.py", ""}}, "gather DeepSpeed's shares"},
      {{index_naming("x", "y"), {"x", a}, {"y", file_holding("b")}, {"y.aria2", ""}}, "unfinished; download y"},
      {{{"model-00002-of-00003.safetensors", a}}, "model-00001-of-00003.safetensors, model-00003-of-00003.safetensors"},
      {{{"model-00001-of-00001.safetensors", a}, {"model-00001-of-00002.safetensors", a}}, "several saves"},
      {{index_naming("x", "y"), {"x", a}, {"y", a}}, "a is stored twice"},
      {{index_naming("x", "sub/../../y"), {"x", a}}, "not a path inside"},
      {{index_naming("x", "/y"), {"x", a}}, "not a path inside"},
      {{{"model.safetensors.index.json", "{}"}}, "has no weight_map"},
  };
  for (const auto& [folder, cause] : cases) EXPECT_THAT(weights_in(folder), HasSubstr(cause));
}

TEST(Weights, AFileThatEndsInZerosGivesANoticeButPaddingDoesNot) {
  const test::Scratch scratch;
  const std::vector<float> ones(1024, 1);
  const std::string whole =
      test::safetensors_bytes({test::weight("b", {32, 32}, ones), test::weight("a", {32, 32}, ones)});
  for (const auto& [zeros, expected] : {std::pair{0, 0}, {1024, 0}, {2048, 1}, {6000, 1}, {8192, 1}}) {
    scratch.write("model.safetensors", whole.substr(0, whole.size() - zeros) + std::string(zeros, '\0'));
    Notices notices;
    notice_unwritten_parts(read_weights(scratch.path()), notices);
    EXPECT_THAT(test::texts_of(notices),
                testing::Contains(HasSubstr("model.safetensors ends in zeros, in a")).Times(expected))
        << zeros;
  }
}

class HubCache : public testing::Test {
 protected:
  void SetUp() override {
    setenv("HF_HUB_CACHE", scratch_.path().c_str(), 1);
    add("snapshots/c0ffee/config.json", "{}");
    add("snapshots/c0ffee/tokenizer.json", "{}");
    add("blobs/1", file_holding("a"));
    std::filesystem::create_symlink("../../blobs/1", snapshot_ / "model.safetensors");
  }
  void TearDown() override { unsetenv("HF_HUB_CACHE"); }

  void add(const Path& name, std::string_view bytes) { scratch_.write("models--acme--tiny" / name, bytes); }

  test::Scratch scratch_;
  Path snapshot_ = scratch_ / "models--acme--tiny/snapshots/c0ffee";
};

TEST_F(HubCache, ANameLeadsToItsSnapshotAndBack) {
  EXPECT_EQ(locate_source("acme/tiny"), snapshot_);
  add("snapshots/decade/config.json", "{}");
  EXPECT_THAT(test::error_of([] { locate_source("acme/tiny"); }), HasSubstr("c0ffee, decade"));
  EXPECT_EQ(locate_source("acme/tiny@c0f"), snapshot_);
  add("refs/main", "c0ffee");
  EXPECT_EQ(locate_source("acme/tiny"), snapshot_);
  EXPECT_EQ(locate_source(scratch_ / "models--acme--tiny/"), snapshot_);
  std::filesystem::rename(snapshot_ / "tokenizer.json", snapshot_ / "sentencepiece.bpe.model");
  EXPECT_EQ(locate_source("acme/tiny"), snapshot_);
  EXPECT_EQ(read_weights(snapshot_).size(), 1);
  EXPECT_EQ(repository_of(snapshot_ / ""), "acme/tiny");
  EXPECT_EQ(repository_of(scratch_.path()), std::nullopt);
  EXPECT_THAT(test::error_of([] { locate_source("acme/other"); }), HasSubstr("hf download acme/other"));
  EXPECT_THAT(test::error_of([] { locate_source("/no/such/folder"); }), HasSubstr("no such file"));
}

TEST_F(HubCache, ItsPlaceMayHoldVariablesAsPythonExpandsThem) {
  setenv("TOGGUF_TEST_SCRATCH", scratch_.path().parent_path().c_str(), 1);
  for (const std::string start : {"$TOGGUF_TEST_SCRATCH/", "${TOGGUF_TEST_SCRATCH}/"}) {
    setenv("HF_HUB_CACHE", (start + scratch_.path().filename().string()).c_str(), 1);
    EXPECT_EQ(locate_source("acme/tiny"), snapshot_) << start;
  }
  unsetenv("TOGGUF_TEST_SCRATCH");
  EXPECT_THAT(test::error_of([] { locate_source("acme/tiny"); }), HasSubstr("${TOGGUF_TEST_SCRATCH}"));
}

TEST_F(HubCache, APartialSnapshotNamesAllItLacksAtOnce) {
  add("snapshots/decade/model-00002-of-00003.safetensors", "");
  add("trees/decade.json", R"({"files":{"tokenizer.model":{},"chat_template.jinja":{},"onnx/model.onnx":{}}})");
  EXPECT_THAT(test::error_of([] { locate_source("acme/tiny@decade"); }),
              AllOf(HasSubstr("chat_template.jinja, config.json, model-00001-of-00003.safetensors, "
                              "model-00003-of-00003.safetensors, tokenizer.model"),
                    Not(HasSubstr("onnx"))));
  add("trees/c0ffee.json",
      R"({"files":{"1_Pooling/config.json":{},"additional_chat_templates/a.jinja":{},"chat_template.json":{},
                   "tokenizer.json":{},"merges.txt":{},"onnx/config.json":{}}})");
  EXPECT_THAT(test::error_of([] { locate_source("acme/tiny@c0ffee"); }),
              testing::EndsWith(
                  "Missing: 1_Pooling/config.json, additional_chat_templates/a.jinja, chat_template.json [bad-input]"));
}

}  // namespace
}  // namespace togguf::io
