#include "families/blocks/mamba1.h"

namespace togguf::families {
namespace {

uint64_t time_step_rank(const DecoderBuilder& decoder) {
  const std::optional<Json> rank = decoder.config().find({"mamba_dt_rank", "time_step_rank"});
  const bool automatic = !rank || (rank->is_string() && rank->as<std::string_view>() == "auto");
  return automatic ? (decoder.sizes.hidden + 15) / 16 : as_count(*rank);
}

}  // namespace

Mamba1::Mamba1(const DecoderBuilder& decoder)
    : inner_(2 * decoder.sizes.hidden),
      state_(decoder.config().count({"mamba_d_state", "state_size"})),
      kernel_(decoder.config().count({"mamba_d_conv", "conv_kernel"})),
      step_rank_(time_step_rank(decoder)),
      conv_bias_(decoder.config().at({"mamba_conv_bias", "use_conv_bias"}).as<bool>()) {
  decoder.config().require_flag(decoder.config().spelling({"mamba_proj_bias", "use_bias"}), false);
  decoder.set_count("ssm.conv_kernel", kernel_);
  decoder.set_count("ssm.inner_size", inner_);
  decoder.set_count("ssm.state_size", state_);
  decoder.set_count("ssm.time_step_rank", step_rank_);
}

void Mamba1::add_to(const LayerBuilder& layer, std::string_view module, bool normed) const {
  const ModuleBuilder mixer = layer.part(module);
  mixer.copy_weight("ssm_in", "in_proj", {2 * inner_, layer.sizes.hidden});
  mixer.add("ssm_conv1d.weight", mixer.take_depthwise("conv1d", inner_, kernel_));
  mixer.copy_or_zeros("ssm_conv1d.bias", "conv1d.bias", {inner_}, conv_bias_);
  mixer.copy_weight("ssm_x", "x_proj", {step_rank_ + 2 * state_, inner_});
  if (normed) {
    mixer.copy_weight("ssm_dt_norm", "dt_layernorm", {step_rank_});
    mixer.copy_weight("ssm_b_norm", "b_layernorm", {state_});
    mixer.copy_weight("ssm_c_norm", "c_layernorm", {state_});
  }
  mixer.copy_weight_and_bias("ssm_dt", "dt_proj", {inner_, step_rank_});
  mixer.add("ssm_a", mixer.take("A_log", {inner_, state_}).exp().times(-1));
  mixer.copy("ssm_d", "D", {inner_});
  mixer.copy_weight("ssm_out", "out_proj", {layer.sizes.hidden, inner_});
}

}  // namespace togguf::families
