#include "verify/file/tensor_rules.h"

namespace togguf::verify {
namespace {

using TensorRules = std::vector<families::TensorRule>;

// What belongs together in any layer.
const TensorRules kCompanions = {
    {.given = "attn_q", .one_of = {"attn_output"}},
    {.given = "attn_k", .one_of = {"attn_q"}},
    {.given = "attn_v", .one_of = {"attn_k"}},
    {.given = "attn_output", .one_of = {"attn_q", "attn_qkv", "attn_q_b"}},
    {.given = "attn_q_a", .one_of = {"attn_q_a_norm"}},
    {.given = "attn_q_b", .one_of = {"attn_q_a"}},
    {.given = "attn_kv_a_mqa", .one_of = {"attn_kv_a_norm"}},
    {.given = "attn_kv_a_norm", .one_of = {"attn_kv_a_mqa"}},
    {.given = "attn_kv_a_mqa", .one_of = {"attn_kv_b", "attn_k_b"}},
    {.given = "attn_k_b", .one_of = {"attn_v_b"}},
    {.given = "attn_q_norm", .one_of = {"attn_output"}},
    {.given = "attn_k_norm", .one_of = {"attn_q_norm"}},
    {.given = "ffn_gate", .one_of = {"ffn_up"}},
    {.given = "ffn_up", .one_of = {"ffn_down"}},
    {.given = "ffn_down", .one_of = {"ffn_up"}},
    {.given = "ffn_gate_inp", .one_of = {"ffn_down_exps"}},
    {.given = "ffn_down_exps", .one_of = {"ffn_gate_inp"}},
    {.given = "ffn_down_exps", .one_of = {"ffn_up_exps", "ffn_gate_up_exps"}},
    {.given = "ffn_up_shexp", .one_of = {"ffn_down_shexp"}},
    {.given = "ffn_down_shexp", .one_of = {"ffn_up_shexp"}},
    {.given = "ssm_out", .one_of = {"ssm_a"}},
    {.given = "ssm_out", .one_of = {"ssm_conv1d"}},
    {.given = "ssm_out", .one_of = {"ssm_dt.bias"}},
    {.given = "ssm_out", .one_of = {"ssm_norm"}},
    {.given = "ssm_a", .one_of = {"ssm_out"}},
    {.given = "shortconv.conv", .one_of = {"shortconv.in_proj"}},
    {.given = "shortconv.conv", .one_of = {"shortconv.out_proj"}},
};

const TensorRules kGatedFeedForward = {
    {.one_of = {"ffn_down", "ffn_down_exps"}},
    {.given = "ffn_up", .one_of = {"ffn_gate"}},
    {.given = "ffn_up_exps", .one_of = {"ffn_gate_exps"}},
    {.given = "ffn_up_shexp", .one_of = {"ffn_gate_shexp"}},
};

const TensorRules kOwnKeysAndValues = {
    {.given = "attn_q", .one_of = {"attn_k", "attn_kv_a_mqa"}},
    {.given = "attn_k", .one_of = {"attn_v"}},
};

TensorRules rules_for_each(const families::NameList& names) {
  TensorRules rules;
  rules.reserve(names.size());
  for (const std::string_view name : names) rules.push_back({.one_of = {name}});
  return rules;
}

}  // namespace

TensorRules model_rules(const families::RequiredTensors& required) {
  TensorRules rules = rules_for_each(required.model);
  rules.insert(rules.begin(), families::TensorRule{.one_of = {"token_embd"}});
  return rules;
}

TensorRules layer_rules(const families::RequiredTensors& required) {
  TensorRules rules = rules_for_each(required.layer);
  const auto add = [&rules](const TensorRules& more) { rules.insert(rules.end(), more.begin(), more.end()); };
  add(required.layer_rules);
  if (!required.usual_blocks) return rules;
  add(kCompanions);
  if (required.gated_feed_forward) add(kGatedFeedForward);
  if (required.own_keys_and_values) add(kOwnKeysAndValues);
  return rules;
}

}  // namespace togguf::verify
