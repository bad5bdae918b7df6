#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::test {

// What a family made of a TinyModel.
struct TinyResult {
  families::Model model;
  Notices notices;

  bool has(std::string_view tensor) const;
  const View& view(std::string_view tensor) const;
  std::vector<float> values(std::string_view tensor) const;
  // Of "ARCHITECTURE.key", as in "8", "0.25", "yarn" or "0,1"; "absent" if there is none.
  std::string key(std::string_view key) const;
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
  // Words such as "mlp.up_proj~:24x16>ffn_up~": a tensor, its shape, and the GGUF tensors that should hold its weights.
  // "~" stands for ".weight", and "#" for each expert's number.
  TinyModel& tensors(std::string_view words, std::string_view prefix = "", std::string_view gguf_prefix = "");
  // The same, in each of these layers.
  TinyModel& layers(const std::vector<int>& indices, std::string_view words);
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

// A sample of a dense or MoE family, and keys that its file must have, as words such as "block_count=2".
struct FamilySample {
  std::string name;
  TinyModel model;
  std::string keys;
};

const std::vector<FamilySample>& family_samples();
TinyModel sample(std::string_view name);

// Splits at any run of the separators.
std::vector<std::string> words_of(std::string_view text, const char* separators = " \n");

}  // namespace togguf::test
