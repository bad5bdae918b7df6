#include "tests/families/tiny_model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/text.h"
#include "families/registry.h"
#include "tensor/source_tensor.h"
#include "tests/support/scratch.h"
#include "tests/support/tokenizer_files.h"
#include "tests/support/view_values.h"
#include "tests/support/weights.h"

namespace togguf::test {

TensorList operator+(TensorList first, const TensorList& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TensorList renamed(TensorList tensors, std::string_view from, std::string_view to) {
  for (SampleTensor& tensor : tensors) tensor.name = replace_all(tensor.name, from, to);
  return tensors;
}

TensorList biased(const TensorList& modules) {
  TensorList tensors;
  for (const SampleTensor& module : modules) {
    const auto add = [&](const std::string& suffix, Shape shape) {
      tensors.push_back({module.name + suffix, std::move(shape), module.targets});
      for (std::string& target : tensors.back().targets) target += suffix;
    };
    add(".weight", module.shape);
    add(".bias", {module.shape.front()});
  }
  return tensors;
}

bool TinyResult::has(std::string_view tensor) const {
  return std::ranges::count(model.tensors, tensor, &families::ModelTensor::name) > 0;
}

const View& TinyResult::view(std::string_view tensor) const {
  if (!has(tensor)) throw std::out_of_range(fmt::format("the model has no {}", tensor));
  return std::ranges::find(model.tensors, tensor, &families::ModelTensor::name)->view;
}

std::vector<float> TinyResult::values(std::string_view tensor) const { return view_values(view(tensor)); }

std::string TinyResult::key(std::string_view key) const {
  const Value* value = model.metadata.find(fmt::format("{}.{}", model.metadata.architecture(), key));
  if (value == nullptr) return "absent";
  std::vector<std::string> items;
  for (const std::string_view text : value->texts()) items.emplace_back(text);
  for (const double number : value->numbers()) items.push_back(fmt::format("{:g}", number));
  return join(items, ",");
}

void TinyResult::expect_keys(const KeyList& keys) const {
  for (const auto& [name, value] : keys) EXPECT_EQ(key(name), value) << name;
}

TinyModel::TinyModel(std::string_view architecture) {
  config(R"("num_hidden_layers": 2, "hidden_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1,
            "head_dim": 8, "intermediate_size": 24, "vocab_size": 32)");
  settings["architectures"] = fmt::format(R"(["{}"])", architecture);
}

TinyModel& TinyModel::config(std::string_view members) {
  const Json changes = Json::parse(fmt::format("{{{}}}", members), "");
  for (const auto& [key, value] : changes.members()) settings[std::string(key)] = value.dump();
  return *this;
}

TinyModel& TinyModel::without_key(const std::string& key) {
  settings.erase(key);
  return *this;
}

TinyModel& TinyModel::tensors(const TensorList& list, std::string_view prefix, std::string_view gguf_prefix) {
  for (const auto& [name, shape, targets] : list) {
    Tensor tensor = {.shape = shape};
    for (const std::string& target : targets) tensor.targets.insert(std::string(gguf_prefix) + target);
    for (int expert = 0; expert < kExperts; ++expert) {
      stored[std::string(prefix) + replace_all(name, "#", std::to_string(expert))] = tensor;
    }
  }
  return *this;
}

TinyModel& TinyModel::layers(const std::vector<int>& indices, const TensorList& list) {
  for (const int index : indices) tensors(list, fmt::format("model.layers.{}.", index), fmt::format("blk.{}.", index));
  return *this;
}

TinyModel& TinyModel::without(std::string_view part) {
  std::erase_if(stored, [part](const auto& entry) { return entry.first.find(part) != std::string::npos; });
  return *this;
}

TinyModel& TinyModel::renamed(std::string_view from, std::string_view to) {
  for (const auto& [name, tensor] : std::exchange(stored, {})) stored[replace_all(name, from, to)] = tensor;
  return *this;
}

TinyModel& TinyModel::wrapped(std::string_view architecture) {
  settings.erase("architectures");
  settings = {{"text_config", config_text()}, {"architectures", fmt::format(R"(["{}"])", architecture)}};
  return *this;
}

std::vector<float> TinyModel::values(const std::string& name) const {
  std::minstd_rand random(std::hash<std::string>()(name));
  std::vector<float> values(element_count(stored.at(name).shape));
  for (float& value : values) value = static_cast<float>(random() % 65536) / 32768 - 1;
  return values;
}

std::vector<float> TinyModel::rows(const std::string& name, const std::vector<int>& order) const {
  const std::vector<float> all = values(name);
  const size_t length = all.size() / stored.at(name).shape[0];
  std::vector<float> picked;
  for (const int row : order) picked.insert(picked.end(), all.begin() + row * length, all.begin() + (row + 1) * length);
  return picked;
}

std::string TinyModel::config_text() const {
  std::vector<std::string> members;
  members.reserve(settings.size());
  for (const auto& [key, value] : settings) members.push_back(fmt::format(R"("{}": {})", key, value));
  return "{" + join(members) + "}";
}

TinyResult TinyModel::convert() const {
  // Tests convert thousands of times, mostly with the same tensors.
  static std::map<std::pair<std::string, Shape>, View> made;
  families::Checkpoint::Tensors views;
  for (const auto& [name, tensor] : stored) {
    const auto [entry, is_new] = made.try_emplace({name, tensor.shape});
    if (is_new) {
      const SourceTensor source = {name, {}, ConstantEncoding{values(name)}};
      entry->second = View::of(std::make_shared<const SourceTensor>(source), tensor.shape);
    }
    views.emplace(name, entry->second);
  }
  const Json json = Json::parse(config_text(), "tiny/config.json");
  const families::Family& family = families::find_family(json);
  TinyResult result;
  result.model.metadata.set("general.architecture", family.architectures.front());
  const families::Checkpoint source("tiny", json, std::move(views), result.notices);
  family.convert(source, result.model);
  source.require_all_used(family.name);
  return result;
}

std::string TinyModel::refusal() const {
  return error_of([this] { convert(); });
}

void TinyModel::write(const Path& folder) const {
  std::vector<Weight> weights;
  weights.reserve(stored.size());
  for (const auto& [name, tensor] : stored) weights.push_back(weight(name, tensor.shape, values(name)));
  write_safetensors(folder / "model.safetensors", weights);
  io::replace_file(folder / "config.json", config_text());
  write_tokenizer(folder, 30);
}

}  // namespace togguf::test
