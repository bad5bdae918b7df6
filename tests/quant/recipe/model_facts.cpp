#include "tests/quant/recipe/model_facts.h"

#include <algorithm>

namespace togguf::test {

OutlinedModel::OutlinedModel(const ModelOutline& outline) {
  metadata.set("general.architecture", outline.architecture);
  metadata.set(outline.architecture + ".block_count", outline.layers);
  metadata.set(outline.architecture + ".attention.head_count", outline.heads);
  metadata.set(outline.architecture + ".attention.head_count_kv", outline.value_heads);
  if (outline.experts > 0) metadata.set(outline.architecture + ".expert_count", outline.experts);

  const auto add = [&](const std::string& name, const Shape& shape) {
    tensors.push_back({name + ".weight", shape, outline.native, std::nullopt, false});
  };
  const uint64_t width = outline.width;
  const uint64_t hidden = outline.feed_forward;
  add("token_embd", {512, width});
  if (!outline.tied) add("output", {512, width});
  for (uint32_t layer = 0; layer < outline.layers; ++layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    add(block + "attn_norm", {width});
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output"}) add(block + name, {width, width});
    const std::string dense = outline.experts > 0 ? "_shexp" : "";
    for (const char* name : {"ffn_gate", "ffn_up"}) add(fmt::format("{}{}{}", block, name, dense), {hidden, width});
    add(fmt::format("{}ffn_down{}", block, dense), {width, hidden});
    if (outline.experts == 0) continue;
    add(block + "ffn_gate_inp", {outline.experts, width});
    for (const char* name : {"ffn_gate_exps", "ffn_up_exps"}) add(block + name, {outline.experts, hidden, width});
    add(block + "ffn_down_exps", {outline.experts, width, hidden});
  }
}

size_t OutlinedModel::index_of(const std::string& name) const {
  return static_cast<size_t>(std::ranges::find(tensors, name, &quant::TensorFacts::name) - tensors.begin());
}

quant::TensorFacts& OutlinedModel::at(const std::string& name) { return tensors.at(index_of(name)); }

OutlinedModel& OutlinedModel::with_imatrix() {
  has_imatrix = true;
  for (quant::TensorFacts& tensor : tensors) tensor.has_importance = tensor.name.starts_with("blk.");
  return *this;
}

quant::Recipe OutlinedModel::recipe(std::string_view file_type, const quant::RecipeOptions& options) {
  notices.clear();
  return quant::choose_types(file_type, facts(), options, notices);
}

std::map<std::string, std::string> OutlinedModel::types(std::string_view file_type,
                                                        const quant::RecipeOptions& options) {
  const quant::Recipe chosen = recipe(file_type, options);
  std::map<std::string, std::string> by_name;
  for (size_t i = 0; i < tensors.size(); ++i) by_name[tensors[i].name] = name_of(chosen.types[i]);
  return by_name;
}

}  // namespace togguf::test
