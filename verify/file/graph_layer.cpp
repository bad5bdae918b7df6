#include "verify/file/graph_layer.h"

#include <map>
#include <unordered_set>

#include "base/text.h"
#include "io/gguf/known_keys.h"
#include "quant/recipe/tensor_roles.h"
#include "verify/file/tensor_rules.h"

namespace togguf::verify {
namespace {

using Problems = std::vector<std::string>;
// By name, without ".weight".
using TensorShapes = std::map<std::string, Shape, std::less<>>;

void require_none(const Problems& problems) {
  if (!problems.empty()) throw Error("{}", first_of(problems));
}

// A count of the architecture, which may have one value a layer. 0 if it is absent.
uint64_t count_key(const Metadata& metadata, std::string_view name, size_t layer = 0) {
  const Value* value = metadata.find(fmt::format("{}.{}", metadata.architecture(), name));
  const std::vector<double> numbers = value != nullptr ? value->numbers() : std::vector<double>();
  const double count = numbers.empty() ? 0 : numbers[std::min(layer, numbers.size() - 1)];
  return count > 0 && count <= UINT32_MAX ? static_cast<uint64_t>(count) : 0;
}

std::string check_graph_keys(const Metadata& metadata, bool has_usual_blocks) {
  constexpr uint64_t kLlamaCppLayers = 512;
  const std::string architecture = metadata.architecture();
  if (architecture.empty()) throw Error("general.architecture is missing");
  Problems problems;
  for (const char* name : {"context_length", "embedding_length", "block_count"}) {
    if (count_key(metadata, name) == 0) problems.push_back(fmt::format("{}.{} is missing or 0", architecture, name));
  }
  if (count_key(metadata, "block_count") > kLlamaCppLayers)
    problems.push_back(fmt::format("llama.cpp takes at most {} layers", kLlamaCppLayers));
  const uint64_t experts = count_key(metadata, "expert_count");
  const uint64_t used = count_key(metadata, "expert_used_count");
  if (used > experts || (experts > 0 && used == 0))
    problems.push_back(fmt::format("expert_used_count is {} of {} experts", used, experts));
  if (has_usual_blocks) {
    const std::string attention = architecture + ".attention.";
    if (!metadata.has(attention + "head_count")) problems.push_back(attention + "head_count is missing");
    if (!metadata.has(attention + "layer_norm_rms_epsilon") && !metadata.has(attention + "layer_norm_epsilon")) {
      problems.push_back(attention + "layer_norm_rms_epsilon or layer_norm_epsilon is missing");
    }
    for (const auto& [key, value] : metadata.entries()) {
      if (value.is_array() || (!key.starts_with(architecture) && !key.starts_with("tokenizer."))) continue;
      const std::optional<io::KeyType> type = io::known_key_type(key, architecture);
      if (type && (type->item != value.type() || type->is_array)) {
        problems.push_back(fmt::format("{} is {}, but should be {}{}", key, name_of(value.type()), name_of(type->item),
                                       type->is_array ? "[]" : ""));
      }
    }
  }
  require_none(problems);
  return fmt::format("{}, {} layers", architecture, count_key(metadata, "block_count"));
}

std::string check_vocabulary_keys(const Metadata& metadata) {
  const auto key = [](std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); };
  const std::string_view model = metadata.text(key("model")).value_or("");
  if (model == "none" || model == "no_vocab") return "none, as the file states";
  const Value* list = metadata.find(key("tokens"));
  if (model.empty() || list == nullptr) throw Error("{} is missing", key(model.empty() ? "model" : "tokens"));

  Problems problems;
  const std::vector<std::string_view> tokens = list->texts();
  std::unordered_set<std::string_view> seen(tokens.size());
  for (const std::string_view token : tokens) {
    if (!token.empty() && !seen.insert(token).second)
      problems.push_back(fmt::format("the token '{:.60}' appears twice", token));
  }
  for (const auto& [name, value] : metadata.entries()) {
    if ((name == key("scores") || name == key("token_type")) && value.size() < tokens.size()) {
      problems.push_back(fmt::format("{} has {} items for {} tokens", name, value.size(), tokens.size()));
    }
    if (name.starts_with(key("")) && name.ends_with("_token_id") && metadata.number(name) >= tokens.size()) {
      problems.push_back(fmt::format("{} is {}, but there are {} tokens", name, *metadata.number(name), tokens.size()));
    }
  }
  // llama.cpp would take token 11 for a missing one.
  if (model == "gpt2") {
    std::vector<std::string> needed = {key("merges")};
    if (!is_encoder(metadata)) needed.push_back(key("eos_token_id"));
    if (metadata.number(key("add_bos_token")) == 1) needed.push_back(key("bos_token_id"));
    for (const std::string& name : needed) {
      if (!metadata.has(name)) problems.push_back(name + " is missing");
    }
  }
  require_none(problems);
  return fmt::format("{} tokens; the special ones are among them", tokens.size());
}

void apply_tensor_rules(std::span<const families::TensorRule> rules, const std::string& prefix,
                        const TensorShapes& shapes, Problems& problems) {
  const auto has = [&](std::string_view name) { return shapes.contains(prefix + std::string(name)); };
  for (const auto& [given, one_of] : rules) {
    if ((!given.empty() && !has(given)) || std::ranges::any_of(one_of, has)) continue;
    const std::string problem = fmt::format("{}{} is missing", prefix, join({one_of.begin(), one_of.end()}, " or "));
    if (std::ranges::count(problems, problem) == 0) problems.push_back(problem);
  }
}

// The shapes that the keys allow for the tensors of one layer. Heads may have several widths in one model.
std::multimap<std::string_view, Shape> layer_shapes(const Metadata& metadata, size_t layer, bool has_gate) {
  const auto count = [&](std::string_view name, uint64_t otherwise = 0) {
    const uint64_t stated = count_key(metadata, name, layer);
    return stated > 0 ? stated : otherwise;
  };
  const uint64_t width = count("embedding_length");
  const uint64_t heads = count("attention.head_count", 1);
  const uint64_t shared_heads = count("attention.head_count_kv", heads);
  const uint64_t hidden = count("feed_forward_length");
  const uint64_t experts = count("expert_count");
  const uint64_t expert_input = count("moe_latent_size", width);
  const uint64_t expert_hidden = count("expert_feed_forward_length", hidden);
  const bool gated_query = families::architecture_of(metadata).tensors.gated_query;

  std::multimap<std::string_view, Shape> shapes = {
      {"attn_norm", {width}},
      {"ffn_norm", {width}},
      {"post_attention_norm", {width}},
      {"ffn_gate", {hidden, width}},
      {"ffn_up", {hidden, width}},
      {"ffn_up", {has_gate ? hidden : 2 * hidden, width}},
      {"ffn_down", {width, hidden}},
      {"ffn_gate_inp", {experts, width}},
      {"ffn_gate_exps", {experts, expert_hidden, expert_input}},
      {"ffn_up_exps", {experts, expert_hidden, expert_input}},
      {"ffn_gate_up_exps", {experts, 2 * expert_hidden, expert_input}},
      {"ffn_down_exps", {experts, expert_input, expert_hidden}},
  };
  for (const char* kind : {"", "_swa", "_mla"}) {
    const uint64_t key =
        count(fmt::format("attention.key_length{}", kind), count("attention.key_length", width / heads));
    const uint64_t value =
        count(fmt::format("attention.value_length{}", kind), count("attention.value_length", width / heads));
    shapes.insert({{"attn_q", {heads * key * (gated_query ? 2 : 1), width}},
                   {"attn_k", {shared_heads * key, width}},
                   {"attn_v", {shared_heads * value, width}},
                   {"attn_output", {width, heads * value}}});
  }
  return shapes;
}

void compare_shapes(const std::multimap<std::string_view, Shape>& allowed, const std::string& prefix,
                    const TensorShapes& shapes, Problems& problems) {
  for (auto first = allowed.begin(); first != allowed.end(); first = allowed.upper_bound(first->first)) {
    const auto tensor = shapes.find(prefix + std::string(first->first));
    if (tensor == shapes.end()) continue;
    if (std::none_of(first, allowed.upper_bound(first->first),
                     [&](const auto& item) { return item.second == tensor->second; })) {
      problems.push_back(fmt::format("{} has shape {}, but the keys imply {}", tensor->first, to_string(tensor->second),
                                     to_string(first->second)));
    }
  }
}

std::string check_graph_tensors(std::span<const io::GgufFile> splits, const families::RequiredTensors& required) {
  const Metadata& metadata = splits[0].metadata;
  const uint64_t layers = count_key(metadata, "block_count");
  Problems problems;
  TensorShapes shapes;
  for (const io::GgufFile& split : splits) {
    for (const io::GgufTensor& tensor : split.tensors) {
      shapes.emplace(replace_all(tensor.name, ".weight", ""), tensor.shape);
      if (quant::layer_of(tensor.name) >= layers)
        problems.push_back(fmt::format("{} lies past block_count, {}", tensor.name, layers));
    }
  }
  apply_tensor_rules(model_rules(required), "", shapes, problems);
  const Value* tokens = metadata.find("tokenizer.ggml.tokens");
  const uint64_t width = count_key(metadata, "embedding_length");
  const Shape embedding = {tokens != nullptr ? tokens->size() : count_key(metadata, "vocab_size"), width};
  // An encoder's output is a projection of its states.
  const uint64_t projected = count_key(metadata, "embedding_length_out");
  const bool projects = projected != 0 && !families::architecture_of(metadata).has_logits;
  const Shape output = projects ? Shape{projected, width} : embedding;
  compare_shapes({{"token_embd", embedding}, {"output", output}, {"output_norm", {width}}}, "", shapes, problems);
  const std::vector<families::TensorRule> rules = layer_rules(required);
  // The layers that predict further tokens are not run.
  for (uint64_t layer = 0; layer + count_key(metadata, "nextn_predict_layers") < layers; ++layer) {
    const std::string prefix = fmt::format("blk.{}.", layer);
    apply_tensor_rules(rules, prefix, shapes, problems);
    if (!required.usual_blocks) continue;
    compare_shapes(layer_shapes(metadata, layer, shapes.contains(prefix + "ffn_gate")), prefix, shapes, problems);
  }
  require_none(problems);
  return fmt::format("every layer has its main tensors{}",
                     required.usual_blocks ? ", in the shapes that the keys imply" : "");
}

}  // namespace

bool is_encoder(const Metadata& metadata) {
  return metadata.number(metadata.architecture() + ".attention.causal") == 0 || count_key(metadata, "pooling_type") > 0;
}

void check_graph_statically(std::span<const io::GgufFile> splits, Layer& layer, Notices& notices) {
  const Metadata& metadata = splits[0].metadata;
  const families::RequiredTensors& required = families::architecture_of(metadata).tensors;
  const bool is_known = !required.layer.empty() || !required.layer_rules.empty();
  if (!layer.check("keys", [&] { return check_graph_keys(metadata, is_known && required.usual_blocks); })) return;
  layer.check("vocabulary", [&] { return check_vocabulary_keys(metadata); });
  if (is_known && !is_encoder(metadata) && metadata.number("tokenizer.ggml.add_eos_token") == 1) {
    notices.push_back({"prompts-end-text",
                       "tokenizer.ggml.add_eos_token is true, so every prompt ends the text; unless this is an "
                       "embedding model, set it to false"});
  }
  if (is_known) {
    layer.check("tensors", [&] { return check_graph_tensors(splits, required); });
  } else {
    notices.push_back(
        {"unknown-architecture", fmt::format("togguf does not know the tensors of {}, so only a runtime can check them",
                                             metadata.architecture())});
  }
}

}  // namespace togguf::verify
