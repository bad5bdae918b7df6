#include <fcntl.h>

#include <algorithm>

#include "io/os/file.h"
#include "tests/convert/folder_contents.h"
#include "tests/support/tiny_checkpoint.h"
#include "tests/support/variables.h"
#include "togguf/convert.h"

namespace togguf::test {
namespace {

class WithASavedPlan : public testing::Test {
 protected:
  WithASavedPlan() {
    synthesize_checkpoint(all_, {.shape = "tiny", .layers = 2, .experts = 2, .shard_size = 300'000});
    for (const char* folder : {"one", "many", "node"}) create_directory(scratch_ / folder);
  }

  // Converts in one process, and then saves the plan for three parts.
  void prepare() {
    convert_model(options_);
    ConvertOptions saving = options_;
    saving.dry_run = true;
    saving.part = {0, 3};
    saving.save_plan = scratch_ / "plan";
    parts_ = convert_model(saving).parts;
    options_.output = scratch_ / "many/m.gguf";
    options_.plan = saving.save_plan;
  }

  // The one node is given each part's shards in turn. Returns how many it lacks.
  size_t furnish_node(size_t part) {
    remove_all(node_);
    copy(all_, node_);
    options_.part = {part, parts_.size()};
    size_t absent = 0;
    for (const std::string& name : io::names_in_folder(all_)) {
      const bool is_shard = name.ends_with(".safetensors") || name.ends_with(".gguf");
      if (!is_shard || std::ranges::count(parts_[part].shards, all_ / name) > 0) continue;
      // An unfinished download is as good as none.
      ++absent % 2 == 0 ? resize_file(node_ / name, 100) : io::remove_file(node_ / name);
    }
    return absent;
  }

  Scratch scratch_;
  Path all_ = scratch_ / "model";
  Path node_ = scratch_ / "node/model";
  ConvertOptions options_ = {.source = all_, .output = scratch_ / "one/m.gguf", .split_max_tensors = 4};
  std::vector<PartShare> parts_;
};

TEST_F(WithASavedPlan, PartsWithOnlyTheirOwnShardsGiveOneProcesssBytesEvenOverAnOlderSet) {
  convert_model({.source = all_, .output = scratch_ / "many/m.gguf", .types = {"f16"}, .split_max_tensors = 4});
  prepare();
  options_.source = node_;
  for (size_t part = 0; part < parts_.size(); ++part) {
    EXPECT_GT(furnish_node(part), 1);
    convert_model(options_);
    EXPECT_EQ(convert_model(options_).totals.bytes_read, 0);
  }
  EXPECT_TRUE(contents_of_folder(scratch_ / "many") == contents_of_folder(scratch_ / "one"));
}

TEST_F(WithASavedPlan, ACachedModelMayBeNamed) {
  create_directories(scratch_ / "cache/models--org--name/snapshots");
  create_directories(scratch_ / "cache/models--org--name/refs");
  scratch_.write("cache/models--org--name/refs/main", "c0ffee");
  rename(all_, scratch_ / "cache/models--org--name/snapshots/c0ffee");
  Variables variables;
  variables.set("HF_HUB_CACHE", scratch_ / "cache");
  options_.source = "org/name";
  prepare();
  for (size_t part = 0; part < parts_.size(); ++part) {
    options_.part = {part, parts_.size()};
    convert_model(options_);
  }
  EXPECT_TRUE(contents_of_folder(scratch_ / "many") == contents_of_folder(scratch_ / "one"));
}

TEST_F(WithASavedPlan, TheSplitsOfAGgufCountAsShards) {
  convert_model({.source = all_, .output = scratch_ / "node/in.gguf", .split_max_tensors = 3});
  remove_all(all_);
  rename(scratch_ / "node", all_);
  create_directory(scratch_ / "node");
  options_.source = all_ / *io::names_in_folder(all_).begin();
  prepare();
  for (size_t part = 0; part < parts_.size(); ++part) {
    EXPECT_GT(furnish_node(part), 1);
    options_.source = node_ / parts_[part].shards.back().filename();
    convert_model(options_);
  }
  EXPECT_TRUE(contents_of_folder(scratch_ / "many") == contents_of_folder(scratch_ / "one"));
}

TEST_F(WithASavedPlan, AShardThatIsNeededMustBeThereAndTheSame) {
  prepare();
  options_.source = node_;
  furnish_node(1);
  const std::vector<Path>& shards = parts_[1].shards;
  synthesize_checkpoint(scratch_ / "other",
                        {.shape = "tiny", .layers = 2, .experts = 2, .shard_size = 300'000, .seed = 2});
  rename(scratch_ / "other" / shards.front().filename(), node_ / shards.front().filename());
  remove(node_ / shards.back().filename());
  EXPECT_THAT(error_of([&] { convert_model(options_); }),
              testing::EndsWith(fmt::format("{} has other bytes, {} is missing [shards-needed]",
                                            shards.front().filename().string(), shards.back().filename().string())));
  EXPECT_TRUE(is_empty(scratch_ / "many"));
}

TEST_F(WithASavedPlan, ADamagedPlanOrOneForOtherOptionsIsRefused) {
  convert_model({.source = all_, .dry_run = true, .save_plan = scratch_ / "unsplit"});
  prepare();
  options_.source = node_;
  furnish_node(0);
  io::File(scratch_ / "plan", O_WRONLY).write_at(1000, "?");
  EXPECT_THAT(error_of([&] { convert_model(options_); }), testing::HasSubstr("is damaged"));
  options_.plan = scratch_ / "unsplit";
  try {
    convert_model(options_);
    ADD_FAILURE();
  } catch (const Failure& failure) {
    EXPECT_STREQ(failure.code(), "wrong-plan");
  }
}

}  // namespace
}  // namespace togguf::test
