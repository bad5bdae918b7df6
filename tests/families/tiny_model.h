#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::test {

// A stored tensor, and the GGUF tensors that should hold its weights. "#" in its name stands for each expert's number.
struct SampleTensor {
  std::string name;
  Shape shape;
  std::vector<std::string> targets;
};
// Of two with one name, the later holds.
using TensorList = std::vector<SampleTensor>;

TensorList operator+(TensorList first, const TensorList& second);
TensorList renamed(TensorList tensors, std::string_view from, std::string_view to);
// A weight and a bias for each item, whose name and targets are those of modules.
TensorList biased(const TensorList& modules);

// As TinyResult::key() takes and gives them.
struct SampleKey {
  std::string name;
  std::string value;
};
using KeyList = std::vector<SampleKey>;

// What a family made of a TinyModel.
struct TinyResult {
  families::Model model;
  Notices notices;

  bool has(std::string_view tensor) const;
  const View& view(std::string_view tensor) const;
  std::vector<float> values(std::string_view tensor) const;
  // Of "ARCHITECTURE.key", as in "8", "0.25", "yarn" or "0,1"; "absent" if there is none.
  std::string key(std::string_view key) const;
  void expect_keys(const KeyList& keys) const;
};

// A checkpoint of seeded random weights. Unless its config says otherwise it has 2 layers of width 16, 2 heads of which
// 1 has keys, a feed-forward width of 24, and 32 tokens.
class TinyModel {
 public:
  static constexpr int kExperts = 4;

  explicit TinyModel(std::string_view architecture);

  // Merges in the members of a JSON object, given without its braces.
  TinyModel& config(std::string_view members);
  TinyModel& without_key(const std::string& key);
  TinyModel& tensors(const TensorList& list, std::string_view prefix = "", std::string_view gguf_prefix = "");
  // The same, in each of these layers.
  TinyModel& layers(const std::vector<int>& indices, const TensorList& list);
  // Removes the tensors whose names contain `part`.
  TinyModel& without(std::string_view part);
  TinyModel& renamed(std::string_view from, std::string_view to);
  // Moves the config under text_config.
  TinyModel& wrapped(std::string_view architecture);

  struct Tensor {
    Shape shape;
    std::set<std::string> targets;
  };
  std::map<std::string, Tensor> stored;
  std::map<std::string, std::string> settings;  // each value as JSON

  // The weights of a stored tensor, which depend on its name alone.
  std::vector<float> values(const std::string& name) const;
  // The same, with the rows of the outer axis picked in this order.
  std::vector<float> rows(const std::string& name, const std::vector<int>& order) const;

  // Runs the family on tensors in memory.
  TinyResult convert() const;
  // The message with which convert() refuses, or "".
  std::string refusal() const;
  // Writes config.json, model.safetensors and a tokenizer.
  void write(const Path& folder) const;

 private:
  std::string config_text() const;
};

}  // namespace togguf::test
