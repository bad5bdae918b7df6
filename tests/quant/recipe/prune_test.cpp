#include "pipeline/plan/prune.h"

#include <gmock/gmock.h>

#include "tests/support/scratch.h"

namespace togguf::pipeline {
namespace {

families::Model twelve_layers() {
  families::Model model;
  model.metadata.set("general.architecture", "x");
  model.metadata.set("x.block_count", uint32_t{12});
  model.metadata.set("x.leading_dense_block_count", uint32_t{3});
  model.metadata.set("x.nextn_predict_layers", uint32_t{1});
  model.metadata.set("x.feed_forward_length", std::vector<int32_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  model.add("output.weight", {});
  for (const char* name :
       {"blk.0.a.weight", "blk.1.b.weight", "blk.2.c.weight", "blk.10.d.weight", "blk.11.e.weight"}) {
    model.add(name, {});
  }
  return model;
}

TEST(Prune, RenumbersTheLayersAndTheKeysThatDescribeThem) {
  families::Model model = twelve_layers();
  Notices notices;
  prune_layers(model, std::vector<uint32_t>{1, 5, 11}, notices);
  std::vector<std::string> names;
  names.reserve(model.tensors.size());
  for (const families::ModelTensor& tensor : model.tensors) names.push_back(tensor.name);
  EXPECT_THAT(names, testing::ElementsAre("output.weight", "blk.0.a.weight", "blk.1.c.weight", "blk.8.d.weight"));
  EXPECT_EQ(*model.metadata.find("x.block_count"), Value(uint32_t{9}));
  EXPECT_EQ(model.metadata.number("x.leading_dense_block_count"), 2);
  EXPECT_EQ(model.metadata.number("x.nextn_predict_layers"), 0);
  EXPECT_EQ(*model.metadata.find("x.feed_forward_length"), Value(std::vector<int32_t>{0, 2, 3, 4, 6, 7, 8, 9, 10}));
}

TEST(Prune, WarnsWhenItRenumbersLayersWhoseKindGoesByTheirNumber) {
  for (const auto& [layers, warnings] : {std::pair{1U, 1U}, {11U, 0U}}) {
    families::Model model = twelve_layers();
    model.metadata.set("general.architecture", "llama4");
    model.metadata.set("llama4.block_count", uint32_t{12});
    Notices notices;
    prune_layers(model, std::vector{layers}, notices);
    EXPECT_EQ(notices.size(), warnings) << layers;
  }
}

TEST(Prune, ALayerKeepsTheCacheThatItShares) {
  families::Model model = twelve_layers();
  model.metadata.set("x.attention.kv_source_map", std::vector<int32_t>{0, 1, 2, 3, 4, 3, 6, 7, 8, 3, 8, 11});
  families::Model refused = model;
  Notices notices;
  prune_layers(model, std::vector<uint32_t>{1, 5, 8, 10}, notices);
  EXPECT_EQ(*model.metadata.find("x.attention.kv_source_map"), Value(std::vector<int32_t>{0, 1, 2, 3, 4, 5, 2, 7}));
  EXPECT_THAT(test::error_of([&] { prune_layers(refused, std::vector<uint32_t>{3}, notices); }),
              testing::HasSubstr("layer 3 cannot be pruned"));
}

TEST(Prune, RefusesLayersThatTheModelLacks) {
  families::Model model = twelve_layers();
  Notices notices;
  EXPECT_THAT(test::error_of([&] { prune_layers(model, std::vector<uint32_t>{12}, notices); }),
              testing::HasSubstr("has 12 layers"));
}

}  // namespace
}  // namespace togguf::pipeline
