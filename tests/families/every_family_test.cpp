#include <gmock/gmock.h>

#include <algorithm>
#include <array>

#include "families/registry.h"
#include "tensor/source_tensor.h"
#include "tests/families/samples/samples.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

// The tests loop over the samples, because a process for each pair would take longer than the work.
template <typename Check>
void for_each_sample(const Check& check) {
  for (const FamilySample& each : family_samples()) {
    SCOPED_TRACE(each.name);
    EXPECT_NO_THROW(check(each));
  }
}

TEST(EveryFamily, WritesAnArchitectureThatItLists) {
  for_each_sample([](const FamilySample& each) {
    const std::string config = fmt::format(R"({{"architectures": {}}})", each.model.settings.at("architectures"));
    EXPECT_THAT(families::find_family(Json::parse(config, "")).architectures,
                testing::Contains(each.model.convert().model.metadata.architecture()));
  });
}

TEST(EveryFamily, WritesItsKeysInTypesThatLlamaCppReads) {
  for_each_sample([](const FamilySample& each) {
    const TinyResult result = each.model.convert();
    result.expect_keys(each.keys);
    for (const auto& [key, value] : result.model.metadata.entries()) {
      using enum ValueType;
      const bool real = std::ranges::any_of(
          std::array{"epsilon", "freq_base", "factor", "beta_", "multiplier", "_scale", "softcapping"},
          [&name = key](const std::string& part) { return name.find(part) != std::string::npos; });
      if (real) {
        EXPECT_EQ(value.type(), f32) << key;
      } else {
        EXPECT_THAT(value.type(), testing::AnyOf(boolean, string, value.is_array() ? i32 : u32)) << key;
      }
    }
  });
}

TEST(EveryFamily, PutsEachWeightOnceIntoTheTensorsMeantForIt) {
  for_each_sample([](const FamilySample& each) {
    std::map<std::string, std::set<std::string>> targets;
    std::map<std::string, std::vector<int>> uses;
    std::set<std::string> names;
    for (const families::ModelTensor& tensor : each.model.convert().model.tensors) {
      EXPECT_TRUE(names.insert(tensor.name).second) << tensor.name << " is there twice";
      for (const Piece& piece : tensor.view.pieces()) {
        const std::string& source = piece.source->name;
        if (!each.model.stored.contains(source)) continue;
        targets[source].insert(tensor.name);
        std::vector<int>& counts = uses[source];
        counts.resize(element_count(each.model.stored.at(source).shape));
        for (uint64_t i = 0, size = piece.size(); i < size; ++i) ++counts.at(piece.source_index(i));
      }
    }
    for (const auto& [name, tensor] : each.model.stored) {
      EXPECT_EQ(targets[name], tensor.targets) << name;
      EXPECT_EQ(uses[name], std::vector<int>(uses[name].size(), 1)) << name;
    }
  });
}

TEST(EveryFamily, RefusesAMissingOrMisshapenTensorByName) {
  for_each_sample([](const FamilySample& each) {
    TinyModel model = each.model;
    for (const auto& [name, tensor] : each.model.stored) {
      if (tensor.targets.empty()) continue;
      ++model.stored[name].shape.back();
      EXPECT_THAT(model.refusal(), HasSubstr(name + " has shape"));
      model.stored.erase(name);
      // Such a tensor tells which layout a checkpoint has, so the message may name a neighbour.
      const bool marks_layout = name.ends_with("eh_proj.weight") || name.ends_with("_proj");
      EXPECT_THAT(model.refusal(), HasSubstr(marks_layout ? name.substr(0, name.find('.')) : "no tensor " + name));
      model.stored[name] = tensor;
    }
  });
}

TEST(EveryFamily, RefusesATensorThatItDoesNotKnow) {
  for_each_sample([](const FamilySample& each) {
    EXPECT_THAT(TinyModel(each.model).tensors({{"mixer.weight", {2, 16}}}).refusal(),
                HasSubstr("mixer.weight has no place"));
  });
}

// Anything but an Error, such as a failed allocation or a division by zero, fails this.
TEST(EveryFamily, SurvivesAnyValueOfAnyKey) {
  for_each_sample([](const FamilySample& each) {
    TinyModel model = each.model;
    size_t refused = 0;
    for (const auto& [key, value] : each.model.settings) {
      for (const char* absurd : {"0", "1", "1073741824", "NaN", "null", "[]"}) {
        model.settings[key] = absurd;
        refused += model.refusal().empty() ? 0 : 1;
      }
      model.settings[key] = value;
    }
    EXPECT_GT(refused, each.model.settings.size());
  });
}

}  // namespace
}  // namespace togguf::test
