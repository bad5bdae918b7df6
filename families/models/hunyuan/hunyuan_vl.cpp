#include <numeric>
#include <utility>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Parts of each head turn with a token's place in the text, its column, its row and the number of its image. The
// releases call that xdrope, and transformers saves it as dynamic.
void add_hunyuan_vl_rope(const DecoderBuilder& decoder) {
  Rope rope = read_rope(decoder);
  if (rope.type == "xdrope") rope.type = "dynamic";
  if (rope.type == "dynamic" && rope.parameters.get("alpha", 0.0) != 0) {
    decoder.set("rope.scaling.alpha", rope.parameters.positive("alpha"));
  }
  add_rope(decoder, rope, {});

  const Json stated = rope.parameters.at({"mrope_section", "xdrope_section"});
  std::vector<int32_t> sections;
  sections.reserve(stated.size());
  for (const Json& count : stated.elements()) sections.push_back(static_cast<int32_t>(as_count(count)));
  if (sections.size() != 4 ||
      2 * std::accumulate(sections.begin(), sections.end(), uint64_t{0}) != decoder.sizes.head) {
    throw stated.error("should hold 4 counts that add up to half of head_dim");
  }
  // llama.cpp never turns the fourth part of a text token. As a part of the third it is right for text, and so slow
  // that it hardly matters that in an image it then follows the row.
  sections[2] += std::exchange(sections[3], 0);
  decoder.set("rope.dimension_sections", sections);
}

}  // namespace

void hunyuan_vl(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 290943, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
    "num_attention_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "tie_word_embeddings": true})";
  const DecoderBuilder decoder(source, model, "hunyuan_vl",
                               {.defaults = kDefaults, .aliases = {{"head_dim", "attention_head_dim"}}});
  for (const std::string_view key : {"attention_bias", "mlp_bias", "use_cla", "use_mla"}) {
    decoder.config().require_flag(key, false);
  }
  decoder.config().require_flag("use_qk_norm", true);
  add_hunyuan_vl_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head, .norm_suffix = "layernorm", .spelled_out_norms = true});
    add_feed_forward(layer);
  }
}

ConvertTower hunyuan_vl_tower;

const Registration kHunyuanVl = {
    Family{.name = "HunyuanOCR, Hunyuan-VL",
           .kind = FamilyKind::vision,
           .classes = {"HunYuanVLForConditionalGeneration"},
           .model_types = {"hunyuan_vl"},
           .architectures = {"hunyuan_vl"},
           .convert = hunyuan_vl},
    Architecture{.name = "hunyuan_vl",
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .towers = {.vision = hunyuan_vl_tower, .vision_modules = {"vit"}},
                 .tokenizer = {.rules_names = {{.usual = "deepseek-v3", .own = "hunyuan-dense"}}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
