#include "families/blocks/tower.h"

#include <algorithm>
#include <cmath>

#include "families/blocks/activation.h"
#include "families/blocks/attention.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

Checkpoint tower_module(const Checkpoint& whole, std::string_view module) {
  return whole.under_any({module, fmt::format("model.{}", module)});
}

// One number may stand for all colors.
std::vector<float> per_color(const Json& stated) {
  std::vector<float> values =
      stated.is_array() ? stated.as<std::vector<float>>() : std::vector<float>(kColors, stated.as<float>());
  if (values.size() != kColors || !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw stated.error("should hold 3 finite numbers");
  }
  return values;
}

void add_tower_attention(const TowerBuilder& tower, const ModuleBuilder& attention, const BlockOptions& options) {
  const uint64_t hidden = tower.hidden;
  attention.copy_weight("attn_out", options.output, {hidden, hidden}, options.bias);
  if (options.qkv == Qkv::fused) {
    return attention.copy_weight("attn_qkv", options.fused_name, {3 * hidden, hidden}, options.bias);
  }
  const auto add = [&](std::string_view kind, const Shape& shape) {
    Shape fused = shape;
    fused[0] *= 3;
    for (uint64_t i = 0; i < 3; ++i) {
      const char part = "qkv"[i];
      const View view = options.qkv == Qkv::split
                            ? attention.under(options.fused_name).take(kind, fused).slice(0, i * hidden, hidden)
                            : attention.take(fmt::format("{}_proj.{}", part, kind), shape);
      const auto reorder = options.interleave_rope ? interleave_halves : options.rope_order;
      attention.add(fmt::format("attn_{}.{}", part, kind),
                    reorder != nullptr && part != 'v' ? reorder(view, tower.heads) : view);
    }
  };
  add("weight", {hidden, hidden});
  if (options.bias) add("bias", {hidden});
}

}  // namespace

TowerBuilder::TowerBuilder(const TowerJob& job, std::string_view projector_type, std::string_view module,
                           std::string_view defaults)
    : TowerBuilder(job, projector_type, module, Config(job.source.config().at("vision_config"), defaults)) {}

TowerBuilder::TowerBuilder(const TowerJob& job, std::string_view projector_type, std::string_view module, Config config)
    : ModuleBuilder(tower_module(job.source, module), job.projector),
      layers(config.count_up_to({"num_hidden_layers", "depth", "layers", "vt_num_hidden_layers"}, kMaxLayers)),
      // Qwen2-VL's hidden_size is the width of its output.
      hidden(config.defaults().has("embed_dim") ? config.count("embed_dim")
                                                : config.count({"hidden_size", "width", "vt_hidden_size"})),
      heads(config.count({"num_attention_heads", "num_heads", "heads", "vt_num_attention_heads"})),
      feed_forward(config.has("intermediate_size") ? config.count({"intermediate_size", "vt_intermediate_size"})
                                                   : 4 * hidden),
      patch(config.count({"patch_size", "native_patch_size"})),
      text_hidden(static_cast<uint64_t>(
          job.language.metadata.number(job.language.metadata.architecture() + ".embedding_length").value_or(0))),
      whole_(job.source),
      config_(std::move(config)) {
  if (hidden % heads != 0) throw config_.json().error("has a number of heads that does not divide its width");
  for (const std::string_view key : {"num_channels", "in_channels", "in_chans"}) config_.require_number(key, kColors);
  // Hunyuan's config has both, and only the first counts.
  config_.require_number(config_.spelling({"text_hidden_size", "out_hidden_size"}), static_cast<double>(text_hidden));

  Metadata& metadata = model().metadata;
  metadata.set("general.architecture", "clip");
  metadata.set("general.type", "mmproj");
  metadata.set("clip.has_vision_encoder", true);
  metadata.set("clip.projector_type", projector_type);
  set_count("projection_dim", text_hidden);
  set_count("patch_size", patch);
  set_count("embedding_length", hidden);
  set_count("feed_forward_length", feed_forward);
  set_count("block_count", layers);
  set_count("attention.head_count", heads);
}

ModuleBuilder TowerBuilder::sibling(std::string_view module) const { return {tower_module(whole_, module), model()}; }

void TowerBuilder::set(std::string_view key, Value value) const {
  model().metadata.set(fmt::format("clip.vision.{}", key), std::move(value));
}

void TowerBuilder::set_count(std::string_view key, uint64_t count) const {
  if (!std::in_range<int32_t>(count)) throw config_.json().error(fmt::format("implies a {} of {}", key, count));
  set(key, static_cast<uint32_t>(count));
}

void TowerBuilder::set_epsilon(float epsilon) const { set("attention.layer_norm_epsilon", epsilon); }

void TowerBuilder::set_activation(const Json& name) const {
  const auto text = name.as<std::string_view>();
  if (text == "silu" || text == "swish") return model().metadata.set("clip.use_silu", true);
  if (runs_as_gelu(*this, text)) return model().metadata.set("clip.use_gelu", true);
  // With neither key, llama.cpp applies this one.
  if (text != "quick_gelu") {
    throw name.error(fmt::format("is \"{}\", but llama.cpp's vision towers have only GELU and SiLU", text));
  }
}

uint64_t TowerBuilder::set_image_size(const Json& size) const {
  const uint32_t pixels = as_count(size);
  if (pixels < patch) throw size.error("is less than patch_size");
  set("image_size", pixels);
  return pixels / patch;
}

Config TowerBuilder::image_processor() const {
  const Json processor = io::load_json_if_present(folder() / "processor_config.json");
  if (const auto nested = processor.find("image_processor")) return Config(*nested);
  // DeepSeek keeps the settings at the top of the processor's file.
  return Config(processor.has("image_mean") ? processor : io::load_json(folder() / "preprocessor_config.json"));
}

void TowerBuilder::set_normalization(const Config& processor) const {
  processor.require_flag("do_rescale", true);
  processor.require_number("rescale_factor", 1.0 / 255);
  if (processor.get("do_normalize", true) && processor.get("normalize", true)) {
    return set_normalization(processor.at("image_mean"), processor.at("image_std"));
  }
  set("image_mean", std::vector<float>(kColors, 0));
  set("image_std", std::vector<float>(kColors, 1));
}

void TowerBuilder::set_normalization(const Json& means, const Json& deviations) const {
  if (std::ranges::min(per_color(deviations)) <= 0) throw deviations.error("should hold numbers above 0");
  set("image_mean", per_color(means));
  set("image_std", per_color(deviations));
}

void TowerBuilder::require_rope_base(double base) const {
  const Config rope(config_.find("rope_parameters").value_or(Json()));
  rope.require_text("rope_type", {"default", "axial"});
  (rope.has("rope_theta") ? rope : config_).require_number("rope_theta", base);
  if (hidden / heads % 4 != 0) throw config_.json().error("has heads whose width is no multiple of 4");
}

void TowerBuilder::require_whole_heads() const {
  const uint64_t width = hidden / heads;
  config_.require_number("head_dim", static_cast<double>(width));
  config_.require_number("num_key_value_heads", static_cast<double>(heads));
}

void TowerBuilder::require_widening_feed_forward() const {
  if (feed_forward == hidden) throw config_.unsupported("intermediate_size", "needs it to differ from hidden_size");
}

void add_block(const TowerBuilder& tower, const ModuleBuilder& block, const BlockOptions& options) {
  block.copy_weight("ln1", options.attention_norm, {tower.hidden}, options.norm_bias);
  add_tower_attention(tower, block.part(options.attention), options);
  block.copy_weight("ln2", options.feed_forward_norm, {tower.hidden}, options.norm_bias);
  const ModuleBuilder mlp = block.part(options.feed_forward);
  const Shape widening = {tower.feed_forward, tower.hidden};
  if (!options.names.gate.empty()) mlp.copy_weight("ffn_gate", options.names.gate, widening, options.bias);
  mlp.copy_weight("ffn_up", options.names.up, widening, options.bias);
  mlp.copy_weight("ffn_down", options.names.down, {tower.hidden, tower.feed_forward}, options.bias);
}

void add_two_frame_patches(const TowerBuilder& tower, std::string_view module) {
  tower.config().require_number("temporal_patch_size", 2);
  tower.config().require_number("spatial_merge_size", 2);
  tower.set_count("spatial_merge_size", 2);
  const View frames = tower.under(module).take("weight", {tower.hidden, kColors, 2, tower.patch, tower.patch});
  tower.add("v.patch_embd.weight", frames.select(2, 0));
  tower.add("v.patch_embd.weight.1", frames.select(2, 1));
}

View patch_convolution(const TowerBuilder& tower, const Checkpoint& linear) {
  return linear.take("weight", {tower.hidden, tower.patch * tower.patch * kColors})
      .reshape({tower.hidden, tower.patch, tower.patch, kColors})
      .permute({0, 3, 1, 2});
}

ModuleBuilder add_siglip(const TowerBuilder& tower) {
  tower.set_epsilon(tower.config().positive("layer_norm_eps"));
  tower.set_activation(tower.config().at("hidden_act"));
  tower.set_normalization();
  // transformers 5 has no vision_model between the tower and its parts.
  const std::string inner = tower.under("vision_model").empty() ? "" : "vision_model.";
  for (const ModuleBuilder& block : tower.blocks(inner + "encoder.layers")) {
    add_block(tower, block,
              {.attention_norm = "layer_norm1",
               .feed_forward_norm = "layer_norm2",
               .attention = "self_attn",
               .qkv = Qkv::separate,
               .output = "out_proj"});
  }
  tower.copy_weight_and_bias("v.post_ln", inner + "post_layernorm", {tower.hidden});
  // The pooling head serves only SigLIP's own training.
  tower.under(inner + "head").drop_all();
  tower.drop(inner + "embeddings.position_ids");
  return tower.part(inner + "embeddings");
}

uint64_t grid_side(const Json& count) {
  const auto side = static_cast<uint64_t>(std::sqrt(as_count(count)));
  if (side * side != as_count(count)) throw count.error("should be a square number");
  return side;
}

uint64_t merge_of_ratio(const Json& ratio, uint64_t side) {
  const double exact = 1.0 / as_positive(ratio);
  const auto merge = static_cast<uint64_t>(std::round(std::min<double>(exact, kMaxCount)));
  if (merge == 0 || std::abs(exact - static_cast<double>(merge)) > 1e-3 || side % merge != 0) {
    throw ratio.error(fmt::format("should be 1 over a divisor of {}, the patches along an image's side", side));
  }
  return merge;
}

}  // namespace togguf::families
