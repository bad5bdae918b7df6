#include <gmock/gmock.h>

#include "io/gguf/gguf.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"
#include "tools/ollama/create_model.h"

namespace togguf::test {
namespace {

class InOllama : public testing::Test {
 protected:
  CreateReport create(const char* release) const {
    return tools::create_model(
        {.name = "m", .store = scratch_ / "store", .from = scratch_.path(), .ollama_version = release}, {});
  }

  static std::vector<std::string> kinds_in(const CreateReport& report) {
    std::vector<std::string> kinds;
    kinds.reserve(report.layers.size());
    for (const CreatedLayer& layer : report.layers) kinds.push_back(layer.kind);
    return kinds;
  }

  Scratch scratch_;
};

TEST_F(InOllama, ATowerIsKeptWhereTheReleaseLoadsItAndItCanBeConverted) {
  TowerSample sample = tower_sample("qwen3_5");
  sample.model.settings["vision_config"] = "{" + sample.vision + "}";
  sample.model.write(scratch_.path());
  const auto says = [](const char* words) { return testing::Contains(testing::HasSubstr(words)); };
  EXPECT_THAT(texts_of(create("newest").notices), says("preprocessor_config.json"));

  scratch_.write("preprocessor_config.json", R"({"image_mean": 0.5, "image_std": 0.5})");
  EXPECT_THAT(kinds_in(create("0.30")), testing::Contains("projector"));
  const CreateReport old = create("0.24");
  EXPECT_THAT(kinds_in(old), testing::Not(testing::Contains("projector")));
  EXPECT_THAT(texts_of(old.notices), says("the vision tower is left out"));
}

TEST_F(InOllama, PredictionLayersAreKeptFromTheFirstReleaseThatLoadsThem) {
  const auto blocks = [&](const char* release) {
    const Metadata keys = io::read_gguf(create(release).layers.at(0).path).metadata;
    return keys.number(keys.architecture() + ".block_count");
  };
  sample("qwen3_5").write(scratch_.path());
  EXPECT_EQ(blocks("0.24"), 2);
  EXPECT_EQ(blocks("0.30"), 3);
}

}  // namespace
}  // namespace togguf::test
