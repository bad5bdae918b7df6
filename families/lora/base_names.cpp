#include "families/lora/base_names.h"

#include <utility>

namespace togguf::families {
namespace {

using Respelling = std::pair<std::string_view, std::string_view>;

// Only at the start of a name, where they wrap the language model.
constexpr std::string_view kModelWrappers[] = {".base_model.",  ".model.",    ".language_model.", ".thinker.", ".llm.",
                                               ".transformer.", ".backbone.", ".bert.",           ".encoder."};

// In this order, after transformers' tables of conversions. Both names get all of them, so one that was meant for
// another family changes nothing, unless it makes two tensors alike, and then neither is found.
constexpr Respelling kRespellings[] = {
    // Towers and projectors.
    {".visual.", ".vision_tower."},
    {".vision_tower.vision_model.", ".vision_tower."},
    {".vision_tower.backbone.", ".vision_tower."},
    {".vision_tower.encoder.layers.", ".vision_tower.layers."},
    {".vision_tower.embeddings.proj.", ".vision_tower.embeddings.patch_embedding."},
    {".vision_tower.proj_in.", ".vision_tower.merger.linear_1."},
    {".vision_tower.proj_out.", ".vision_tower.merger.linear_2."},
    {".patchifier.", ".patch_embed."},
    {".mlp.c_fc.", ".mlp.fc1."},
    {".mlp.c_proj.", ".mlp.fc2."},
    {".patch_merge_mlp.linear_", ".multi_modal_projector.merge_linear_"},
    {".vision_embedder.", ".embed_vision."},
    {".multimodal_embedder.", "."},
    {".blocks.", ".layers."},
    // Embeddings.
    {".embeddings.word_embeddings.", ".embed_tokens."},
    {".word_embeddings.", ".embed_tokens."},
    {".wte.", ".embed_tokens."},
    // Feed-forward networks and experts.
    {".block_sparse_moe.input_linear.", ".mlp.experts.gate_up_proj."},
    {".block_sparse_moe.output_linear.", ".mlp.experts.down_proj."},
    {".block_sparse_moe.", ".mlp."},
    {".feed_forward.", ".mlp."},
    {".ffn.", ".mlp."},
    {".moe.gate_proj.", ".mlp.experts.gate_proj."},
    {".moe.up_proj.", ".mlp.experts.up_proj."},
    {".moe.down_proj.", ".mlp.experts.down_proj."},
    {".moe.", ".mlp."},
    {".switch_mlp.", ".experts."},
    {".shared_mlp.", ".shared_experts."},
    {".shared_expert.", ".shared_experts."},
    {".share_expert.", ".mlp.shared_experts."},
    {".router.layer.", ".gate."},
    {".router.gate.", ".gate."},
    {".mlp.router.", ".mlp.gate."},
    {".w1.", ".gate_proj."},
    {".w2.", ".down_proj."},
    {".w3.", ".up_proj."},
    {".w13_weight.", ".gate_up_proj."},
    {".w2_weight.", ".down_proj."},
    {".fc11.", ".up_proj."},
    {".fc12.", ".gate_proj."},
    {".mlp.fc2.", ".mlp.down_proj."},
    // Attention.
    {".attention.", ".self_attn."},
    {".attn.", ".self_attn."},
    {".self_attn.dense.", ".self_attn.o_proj."},
    {".self_attn.out_proj.", ".self_attn.o_proj."},
    {".Wqkv.", ".query_key_value."},
    {".forget_gate.", "."},
    {".self_attn.g_proj.", ".self_attn.gate_proj."},
    {".linear_gate.", ".gate_proj."},
    {".index_q_proj.", ".indexer.q_proj."},
    {".index_k_proj.", ".indexer.k_proj."},
    // DeepSeek V4.
    {".compressor.indexer.scorer.", ".indexer."},
    {".compressor.indexer.", ".indexer."},
    {".indexer.compressor.", ".indexer."},
    {".wq_a.", ".q_a_proj."},
    {".wq_b.", ".q_b_proj."},
    {".wkv.", ".kv_proj."},
    {".wgate.", ".gate_proj."},
    {".wo_a.", ".o_a_proj."},
    {".wo_b.", ".o_b_proj."},
    // Inkling.
    {".wq_du.", ".q_proj.linear."},
    {".wk_dv.", ".k_proj.linear."},
    {".wv_dv.", ".v_proj.linear."},
    {".wo_ud.", ".o_proj.linear."},
    {".wr_du.", ".relative_position_bias.linear."},
    {".gate_attn.", ".o_proj.gate_proj."},
    {".attn_sink_proj.", ".sink_proj."},
    {".k_sconv.", ".k_proj.sconv."},
    {".v_sconv.", ".v_proj.sconv."},
    {".attn_sconv.", ".post_attention_convolution."},
    {".mlp_sconv.", ".post_mlp_convolution."},
};

constexpr Respelling kWholeNames[] = {{".embed.", kEmbeddingSpelling},
                                      {".embeddings.", kEmbeddingSpelling},
                                      {".head.", kHeadSpelling},
                                      {".unembed.", kHeadSpelling}};

}  // namespace

std::string common_spelling(std::string_view name) {
  if (name.ends_with(".weight")) name.remove_suffix(std::string_view(".weight").size());
  std::string spelling = fmt::format(".{}.", name);
  for (size_t before = 0; before != spelling.size();) {
    before = spelling.size();
    for (const std::string_view wrapper : kModelWrappers) {
      if (spelling.starts_with(wrapper)) spelling.erase(0, wrapper.size() - 1);
    }
  }
  for (const auto& [from, to] : kRespellings) {
    if (const size_t at = spelling.find(from); at != std::string::npos) spelling.replace(at, from.size(), to);
  }
  for (const auto& [from, to] : kWholeNames) {
    if (spelling == from) return std::string(to);
  }
  return spelling;
}

BaseNames::BaseNames(const Checkpoint::Tensors& tensors) : tensors_(tensors) {
  for (const auto& [name, view] : tensors) {
    const auto [entry, is_new] = by_spelling_.emplace(common_spelling(name), name);
    if (!is_new) entry->second.clear();
  }
}

std::optional<std::string> BaseNames::find(std::string_view name) const {
  return tensors_.contains(name) ? std::string(name) : find_spelled(common_spelling(name));
}

std::optional<std::string> BaseNames::find_spelled(std::string_view spelling) const {
  const auto found = by_spelling_.find(spelling);
  if (found == by_spelling_.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

}  // namespace togguf::families
