#include <algorithm>

#include "families/blocks/layer_types.h"
#include "families/blocks/mamba2.h"
#include "families/blocks/rope.h"
#include "families/models/granite/granite.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Without a list, every layer is Mamba's.
std::vector<bool> granite_attention_layers(const Json& config) {
  std::vector<bool> attends(Config(config).count_up_to({"num_hidden_layers"}, kMaxLayers));
  const std::optional<Json> types = config.find({"layer_types", "layers_block_type"});
  if (!types) return attends;
  if (types->size() != attends.size()) throw types->error("should have num_hidden_layers items");
  const std::vector<Json> items = types->elements();
  std::transform(items.begin(), items.end(), attends.begin(), [](const Json& item) {
    const auto word = item.as<std::string_view>();
    if (word == "mamba" || word == "linear_attention") return false;
    if (word == "attention" || word == "full_attention") return true;
    throw item.error(fmt::format(R"(is "{}", but should be "attention" or "mamba")", word));
  });
  return attends;
}

}  // namespace

void granite_hybrid(const Checkpoint& source, Model& model) {
  const Json stated = source.text_config();
  const std::vector<bool> attends = granite_attention_layers(stated);
  const bool recurrent = std::ranges::count(attends, false) != 0;
  const bool rotary = stated.get<std::string_view>("position_embedding_type", "") == "rope";
  const bool sparse = stated.get<uint32_t>("num_local_experts", 1) != 0;
  // With no Mamba layer, the model is one of the earlier architectures.
  const std::string_view earlier = sparse ? "granitemoe" : "granite";
  const DecoderBuilder decoder = granite_decoder(source, model, recurrent ? "granitehybrid" : earlier);
  const Config& config = decoder.config();
  if (!recurrent && !rotary)
    throw config.unsupported("position_embedding_type", R"(needs "rope" without Mamba layers)");
  const GraniteExperts experts(decoder, /*default_shared_width=*/1024);
  std::optional<Mamba2> mamba;
  if (recurrent) {
    config.require_number("mamba_expand", 2);
    config.require_flag("mamba_proj_bias", false);
    mamba.emplace(decoder, 2 * decoder.sizes.hidden);
    decoder.set_by_layer("attention.head_count_kv", attends, decoder.sizes.kv_heads, 0);
  }
  if (std::ranges::count(attends, true) == 0) note_no_full_attention(decoder);
  // For Granite, llama.cpp takes this key to mean that there is a rotary embedding at all.
  decoder.set("rope.scaling.finetuned", rotary);
  if (rotary) add_rope(decoder, {.frequency_factors = true});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    if (mamba && !attends[layer.index]) {
      mamba->add_to(layer, "mamba");
    } else {
      add_attention(layer, granite_attention(config));
    }
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
}

const Registration kGraniteHybrid = {
    Family{.name = "Granite 4, dense too",
           .kind = FamilyKind::moe,
           .classes = {"GraniteMoeHybridForCausalLM"},
           .model_types = {"granitemoehybrid"},
           .architectures = {"granitehybrid", "granitemoe", "granite"},
           .convert = granite_hybrid},
    granite_record("granitehybrid"),
};

}  // namespace togguf::families
