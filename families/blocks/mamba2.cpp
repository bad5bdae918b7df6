#include "families/blocks/mamba2.h"

namespace togguf::families {
namespace {

// transformers 5 writes infinity as an object, and some configs have a huge number in its place.
void require_unlimited_time_steps(const Config& config) {
  constexpr double kNeverReached = 1e9;
  const std::string_view key = config.spelling({"mamba_dt_limit", "time_step_limit"});
  for (const Json& limit : config.find(key).value_or(Json::parse("[]", "")).elements()) {
    if (limit.is_number() && limit.as<double>() != 0 && !(limit.as<double>() >= kNeverReached)) {
      throw config.unsupported(key, "does not limit time steps");
    }
  }
}

}  // namespace

Mamba2::Mamba2(const DecoderBuilder& decoder, uint64_t inner)
    : heads_(decoder.config().count({"mamba_num_heads", "mamba_n_heads"})),
      inner_(inner),
      groups_(decoder.config().count({"mamba_n_groups", "n_groups"})),
      state_(decoder.config().count({"ssm_state_size", "mamba_d_state"})),
      kernel_(decoder.config().count({"mamba_d_conv", "conv_kernel"})),
      conv_bias_(decoder.config().at({"mamba_conv_bias", "use_conv_bias"}).as<bool>()) {
  const Config& config = decoder.config();
  const auto require_divisor = [&](uint64_t divisor, Config::Keys keys, uint64_t whole, std::string_view what) {
    if (whole % divisor != 0)
      throw config.unsupported(config.spelling(keys), fmt::format("needs it to divide {}", what));
  };
  require_divisor(heads_, {"mamba_n_heads"}, inner_, "the Mamba layers' width");
  require_divisor(groups_, {"mamba_n_groups", "n_groups"}, heads_, "the number of Mamba heads");
  require_divisor(state_, {"ssm_state_size", "mamba_d_state"}, inner_, "the Mamba layers' width");
  require_unlimited_time_steps(config);
  decoder.set_count("ssm.conv_kernel", kernel_);
  decoder.set_count("ssm.state_size", state_);
  decoder.set_count("ssm.group_count", groups_);
  decoder.set_count("ssm.inner_size", inner_);
  decoder.set_count("ssm.time_step_rank", heads_);
}

void Mamba2::add_to(const LayerBuilder& layer, std::string_view module, bool normed) const {
  const ModuleBuilder mixer = layer.part(module);
  const uint64_t channels = inner_ + 2 * groups_ * state_;
  mixer.copy_weight("ssm_in", "in_proj", {inner_ + channels + heads_, layer.sizes.hidden});
  mixer.add("ssm_conv1d.weight", mixer.take_depthwise("conv1d", channels, kernel_));
  mixer.copy_or_zeros("ssm_conv1d.bias", "conv1d.bias", {channels}, conv_bias_);
  mixer.copy("ssm_dt.bias", "dt_bias", {heads_});
  mixer.add("ssm_a", mixer.take("A_log", {heads_}).exp().times(-1).reshape({heads_, 1}));
  mixer.add("ssm_d", mixer.take("D", {heads_}).reshape({heads_, 1}));
  if (normed) mixer.add("ssm_norm.weight", mixer.take("norm.weight", {inner_}).reshape({groups_, inner_ / groups_}));
  mixer.copy_weight("ssm_out", "out_proj", {layer.sizes.hidden, inner_});
}

}  // namespace togguf::families
