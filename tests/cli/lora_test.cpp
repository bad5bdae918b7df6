#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "base/json.h"
#include "io/checkpoint/weights.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/tiny_checkpoint.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

class MergeCommand : public WithTinyCheckpoint {
 protected:
  // Adapts every projection.
  std::string write_adapter(const std::string& name, uint32_t seed) const {
    std::mt19937 random(seed);
    std::vector<Weight> factors;
    for (const io::StoredTensor& tensor : io::read_weights(model_)) {
      if (!tensor.name.ends_with("_proj.weight")) continue;
      const std::string stem = "base_model.model." + tensor.name.substr(0, tensor.name.rfind('.'));
      for (const bool is_down : {true, false}) {
        const Shape shape = is_down ? Shape{2, tensor.shape[1]} : Shape{tensor.shape[0], 2};
        std::vector<float> values(element_count(shape));
        std::ranges::generate(values, [&] { return static_cast<float>(random() % 201) / 1000 - 0.1F; });
        factors.push_back(weight(stem + (is_down ? ".lora_A.weight" : ".lora_B.weight"), shape, values));
      }
    }
    const Path folder = scratch_.write(name + "/adapter_config.json", R"({"r": 2, "lora_alpha": 4})").parent_path();
    write_safetensors(folder / "adapter_model.safetensors", factors);
    return folder;
  }

  Outcome convert(const std::vector<std::string>& options) const {
    std::vector<std::string> words = {"convert", model_, "-o", output_};
    words.insert(words.end(), options.begin(), options.end());
    return run_togguf(words);
  }

  // Its hash, since a failure would print megabytes.
  size_t converted(const std::vector<std::string>& options) const {
    const Outcome outcome = convert(options);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return std::hash<std::string>()(contents(output_));
  }

  std::string adapter_ = write_adapter("step:100", 1);
};

TEST_F(MergeCommand, GivesTheSameBytesForAnyThreadsAndReader) {
  const size_t first = converted({"--lora", adapter_, "--type", "q4_k_m", "--threads", "1", "--io", "mmap"});
  std::filesystem::remove(output_);
  EXPECT_EQ(converted({"--lora", adapter_, "--type", "q4_k_m", "--threads", "3", "--io", "sync"}), first);
}

TEST_F(MergeCommand, KeepsNothingOfAnotherScaleOrAdapter) {
  const size_t plain = converted({});
  const size_t merged = converted({"--lora", adapter_});
  EXPECT_NE(merged, plain);
  EXPECT_EQ(converted({"--lora", adapter_ + ":0"}), plain);
  EXPECT_EQ(converted({"--lora", adapter_ + ":1.0"}), merged);
  write_adapter("step:100", 2);
  EXPECT_NE(converted({"--lora", adapter_}), merged);
}

TEST_F(MergeCommand, GoesIntoOllamaFromTheBaseOrFromTheAdapterAlone) {
  const auto create = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"create", "m", "--store", scratch_ / "store", "--ollama-version", "newest", "--json"});
    return run_togguf(words);
  };
  const auto stored = [&](const std::vector<std::string>& words) {
    const Outcome outcome = create(words);
    const Json layer = Json::parse(outcome.out, outcome.err).at("layers").elements().at(0);
    return std::hash<std::string>()(contents(layer.get<std::string>("path")));
  };
  scratch_.write("step:100/adapter_config.json",
                 fmt::format(R"({{"r": 2, "lora_alpha": 4, "base_model_name_or_path": "{}"}})", model_.string()));
  const size_t merged = converted({"--lora", adapter_});
  EXPECT_EQ(stored({"--from", model_, "--lora", adapter_}), merged);
  EXPECT_EQ(stored({"--from", adapter_}), merged);
  EXPECT_THAT(create({"--from", "m", "--lora", adapter_}).err, testing::HasSubstr("is a GGUF"));
}

TEST_F(MergeCommand, IsVerifiedAgainstTheSameMerge) {
  converted({"--lora", adapter_, "--type", "q8_0"});
  std::vector<std::string> words = {"verify", output_, "--no-runtime", "--source", model_};
  EXPECT_EQ(run_togguf(words).status, 1);
  words.insert(words.end(), {"--lora", adapter_});
  EXPECT_EQ(run_togguf(words).status, 0);
}

TEST_F(MergeCommand, RefusesBadScalesSourcesAndOutputs) {
  for (const char* scale : {":half", ":", ":nan", ":1e99"}) EXPECT_EQ(convert({"--lora", adapter_ + scale}).status, 2);
  EXPECT_THAT(convert({"--lora", model_}).err, testing::HasSubstr("adapter_config.json"));
  EXPECT_THAT(run_togguf({"convert", adapter_, "-o", output_, "--lora", adapter_}).err,
              testing::HasSubstr("name the base model as the source"));
  converted({});
  EXPECT_THAT(run_togguf({"convert", output_, "-o", scratch_ / "again.gguf", "--lora", adapter_}).err,
              testing::HasSubstr("is a GGUF"));
  const std::string factors = adapter_ + "/adapter_model.safetensors";
  const std::string before = contents(factors);
  EXPECT_NE(run_togguf({"convert", model_, "--lora", adapter_, "-o", factors}).status, 0);
  EXPECT_TRUE(contents(factors) == before);
}

}  // namespace
}  // namespace togguf::test
