#include "families/models/step/step_layers.h"

#include <algorithm>

#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"

namespace togguf::families {
namespace {

std::vector<Json> step_list(const DecoderBuilder& decoder, const Json& list) {
  if (list.size() < decoder.layer_count()) {
    throw list.error(fmt::format("has {} items, but num_hidden_layers is {}", list.size(), decoder.layer_count()));
  }
  return list.elements();
}

// The one number that a list has for all layers of a kind.
std::optional<Json> step_setting(const DecoderBuilder& decoder, const std::optional<Json>& stated,
                                 const std::vector<bool>& of_kind) {
  if (!stated || !stated->is_array()) return stated;
  const std::vector<Json> items = step_list(decoder, *stated);
  std::optional<Json> found;
  for (size_t i = 0; i < std::min(items.size(), of_kind.size()); ++i) {
    if (!of_kind[i]) continue;
    if (found && found->as<double>() != items[i].as<double>()) {
      throw items[i].error("differs from an earlier layer of its kind, but llama.cpp has one RoPE for each kind");
    }
    found = items[i];
  }
  return found;
}

// The releases list a base and a fraction for each layer, beside one scaling.
Rope listed_step_rope(const DecoderBuilder& decoder, const std::vector<bool>& of_kind, const Json& scaling) {
  const Config& config = decoder.config();
  const Config parameters(scaling);
  const auto bases = config.json().has("rope_theta") || !parameters.has("rope_theta") ? config.find("rope_theta")
                                                                                      : parameters.find("rope_theta");
  const std::optional<Json> base = step_setting(decoder, bases, of_kind);
  const std::optional<Json> fraction = step_setting(decoder, config.find("partial_rotary_factors"), of_kind);
  if (fraction && as_positive(*fraction) > 1) throw fraction->error("should be at most 1");
  const std::optional<Json> type = parameters.find({"rope_type", "type"});
  return {parameters, type ? type->as<std::string>() : "default",
          as_positive(base.value_or(config.defaults().at("rope_theta"))), fraction ? fraction->as<double>() : 1};
}

std::pair<Rope, Rope> full_and_sliding_step_rope(const DecoderBuilder& decoder, const std::vector<bool>& sliding) {
  const Config& config = decoder.config();
  const Json stated = config.find({"rope_scaling", "rope_parameters"}).value_or(Json());
  if (config.find("rope_parameters").value_or(stated).has("sliding_attention")) {
    return {read_rope(decoder), read_sliding_rope(decoder).value()};
  }
  std::vector<bool> full = sliding;
  full.flip();
  std::pair ropes = {listed_step_rope(decoder, full, stated), listed_step_rope(decoder, sliding, stated)};
  const std::vector<std::string> only_full = {"full_attention"};
  if (ropes.first.type != "default" && config.get("yarn_only_types", only_full) != only_full) {
    throw config.unsupported("yarn_only_types", "scales RoPE in just the layers with full attention");
  }
  ropes.second.type = "default";
  return ropes;
}

}  // namespace

std::vector<bool> add_step_window(const DecoderBuilder& decoder, size_t blocks) {
  const Config& config = decoder.config();
  std::vector<Json> types = step_list(decoder, config.at("layer_types"));
  // transformers moves the end of the list here.
  if (const auto more = config.find("mtp_layer_types"); more && types.size() == decoder.layer_count()) {
    for (const Json& type : more->elements()) types.push_back(type);
  }
  std::vector<bool> sliding;
  for (const Json& type : types) {
    const auto word = type.as<std::string_view>();
    if (word != "sliding_attention" && word != "full_attention") {
      throw type.wrong_kind(R"("sliding_attention" or "full_attention")");
    }
    sliding.push_back(word == "sliding_attention");
  }
  sliding.resize(blocks);
  list_sliding_layers(decoder, sliding);
  return sliding;
}

Sizes declare_step_heads(const DecoderBuilder& decoder, const std::vector<bool>& sliding) {
  const Config& config = decoder.config();
  const Config other(config.find("attention_other_setting").value_or(Json()));
  other.require_text("attention_type", {"sliding_attention"});
  other.require_number("head_dim", static_cast<double>(decoder.sizes.head));
  // transformers repeats the sliding layers' heads here.
  for (const auto& [layer, settings] : config.find("per_layer_config").value_or(Json()).members()) {
    if (settings.size() > (settings.has("num_attention_heads") ? 1U : 0U)) {
      throw config.unsupported("per_layer_config", "supports only other heads in this family's sliding layers");
    }
  }
  Sizes sizes = decoder.sizes;
  if (other.has("num_attention_heads")) sizes.heads = other.count("num_attention_heads");
  if (other.has("num_attention_groups")) sizes.kv_heads = other.count("num_attention_groups");
  if (config.has("num_sliding_attention_heads")) sizes.heads = config.count("num_sliding_attention_heads");
  if (sizes.heads % sizes.kv_heads != 0) {
    throw config.json().error("gives the sliding layers heads that are no multiple of their heads of keys");
  }
  decoder.set_by_layer("attention.head_count", sliding, sizes.heads, decoder.sizes.heads);
  decoder.set_by_layer("attention.head_count_kv", sliding, sizes.kv_heads, decoder.sizes.kv_heads);
  return sizes;
}

void add_step_rope(const DecoderBuilder& decoder, const std::vector<bool>& sliding) {
  const auto [full, windowed] = full_and_sliding_step_rope(decoder, sliding);
  add_rope(decoder, full, {.partial = true, .frequency_factors = true, .yarn = false});
  add_partial_sliding_rope(decoder, windowed);
  // llama.cpp halves this key for the layers with full attention.
  const uint32_t dimensions = rotary_dimensions(decoder, full);
  decoder.set("rope.dimension_count", 2 * dimensions);
  // It also wants the factors as long as the widest RoPE needs, though the sliding layers ignore them.
  const uint32_t widest = rotary_dimensions(decoder, windowed);
  if (full.type == "llama3" && widest > dimensions) {
    View& factors = std::ranges::find(decoder.model().tensors, "rope_freqs.weight", &ModelTensor::name)->view;
    factors = View::concat({factors, View::filled({(widest - dimensions) / 2}, 1)});
  }
}

void declare_step_limits(const DecoderBuilder& decoder, size_t blocks) {
  for (const auto& [key, config_key] :
       {std::pair{"swiglu_clamp_exp", "swiglu_limits"}, std::pair{"swiglu_clamp_shexp", "swiglu_limits_shared"}}) {
    const std::optional<Json> list = decoder.config().find(config_key);
    if (!list || list->size() == 0) continue;
    std::vector<float> limits;
    for (const Json& item : step_list(decoder, *list)) {
      limits.push_back(item.is_null() || item.as<double>() == 0 ? 0 : as_positive(item));
    }
    limits.resize(blocks);
    decoder.set(key, limits);
  }
}

}  // namespace togguf::families
