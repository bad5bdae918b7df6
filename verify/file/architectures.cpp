#include "verify/file/architectures.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace togguf::verify {
namespace {

// What belongs together in any layer.
constexpr std::string_view kCompanions =
    "attn_q>attn_output attn_k>attn_q attn_v>attn_k attn_output>attn_q|attn_qkv|attn_q_b "
    "attn_q_a>attn_q_a_norm attn_q_b>attn_q_a attn_kv_a_mqa>attn_kv_a_norm attn_kv_a_norm>attn_kv_a_mqa "
    "attn_kv_a_mqa>attn_kv_b|attn_k_b attn_k_b>attn_v_b attn_q_norm>attn_output attn_k_norm>attn_q_norm "
    "ffn_gate>ffn_up ffn_up>ffn_down ffn_down>ffn_up "
    "ffn_gate_inp>ffn_down_exps ffn_down_exps>ffn_gate_inp ffn_down_exps>ffn_up_exps|ffn_gate_up_exps "
    "ffn_up_shexp>ffn_down_shexp ffn_down_shexp>ffn_up_shexp "
    "ssm_out>ssm_a ssm_out>ssm_conv1d ssm_out>ssm_dt.bias ssm_out>ssm_norm ssm_a>ssm_out "
    "shortconv.conv>shortconv.in_proj shortconv.conv>shortconv.out_proj";

constexpr std::string_view kOwnKeysAndValues = "attn_q>attn_k|attn_kv_a_mqa attn_k>attn_v";
constexpr std::string_view kGatedFeedForward =
    "ffn_down|ffn_down_exps ffn_up>ffn_gate ffn_up_exps>ffn_gate_exps ffn_up_shexp>ffn_gate_shexp";

struct ArchitectureRow {
  std::string_view architectures;
  std::string_view layer;
  std::string_view model = "output_norm";
  bool gated = true;
  bool may_share_keys_and_values = false;
};

// clang-format off
constexpr auto kArchitectureRows = std::to_array<ArchitectureRow>({
    {"llama llama4 mistral3 gemma qwen2 qwen2vl qwen2moe deepseek2 deepseek2-ocr", "attn_norm attn_output ffn_norm"},
    {"qwen3 qwen3moe qwen3vl qwen3vlmoe minimax-m2", "attn_norm attn_output attn_k_norm ffn_norm"},
    {"gemma2", "attn_norm attn_output post_attention_norm ffn_norm post_ffw_norm"},
    {"gemma3 gemma-embedding", "attn_norm attn_output attn_k_norm post_attention_norm ffn_norm post_ffw_norm"},
    {"gemma3n gemma4", "attn_norm attn_q_norm post_attention_norm ffn_norm post_ffw_norm", "output_norm", true, true},
    {"command-r", "attn_norm attn_output"},
    {"olmo2", "attn_output attn_k_norm post_attention_norm post_ffw_norm", "output_norm output"},
    {"glm4moe", "attn_norm attn_output post_attention_norm"},
    {"gpt-oss", "attn_norm attn_output attn_sinks post_attention_norm ffn_gate_inp.bias ffn_gate_exps.bias ffn_up_exps.bias "
                "ffn_down_exps.bias", "output_norm output"},
    {"qwen3next qwen35 qwen35moe", "attn_norm attn_output|ssm_out attn_output>attn_k_norm post_attention_norm"},
    {"lfm2 lfm2moe", "attn_norm attn_output|shortconv.conv attn_output>attn_k_norm ffn_norm", "token_embd_norm"},
    {"phi3", "attn_norm attn_output ffn_norm ffn_down", "output_norm", false},
    {"glm4", "attn_norm attn_output post_attention_norm ffn_norm ffn_down post_ffw_norm", "output_norm", false},
    {"nemotron_h nemotron_h_moe", "attn_norm attn_output|ssm_out|ffn_down|ffn_down_exps ssm_out>ssm_in ssm_out>ssm_d", "output_norm", false},
    {"gpt2", "attn_norm attn_norm.bias attn_qkv attn_qkv.bias attn_output attn_output.bias ffn_norm ffn_norm.bias ffn_down "
             "ffn_up.bias ffn_down.bias", "position_embd output_norm output_norm.bias", false},
    {"bert", "attn_output attn_output_norm ffn_down layer_output_norm", "position_embd token_embd_norm", false},
    {"nomic-bert", "attn_output attn_output_norm layer_output_norm", "token_embd_norm"},
});
// clang-format on

}  // namespace

std::optional<TensorRules> tensor_rules(std::string_view architecture) {
  for (const ArchitectureRow& row : kArchitectureRows) {
    if (std::ranges::count(split(row.architectures, ' '), architecture) == 0) continue;
    TensorRules rules{std::string("token_embd ").append(row.model),
                      std::string(row.layer).append(" ").append(kCompanions)};
    if (row.gated) rules.layer.append(" ").append(kGatedFeedForward);
    if (!row.may_share_keys_and_values) rules.layer.append(" ").append(kOwnKeysAndValues);
    return rules;
  }
  return std::nullopt;
}

}  // namespace togguf::verify
