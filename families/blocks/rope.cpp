#include "families/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace togguf::families {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
// Bounds the tables of factors, which are made before any tensor has confirmed the head's width.
constexpr uint64_t kMaxRotaryDimensions = 1 << 16;
// What llama.cpp assumes.
constexpr float kBetaFast = 32;
constexpr float kBetaSlow = 1;

Rope rope_from(const DecoderBuilder& decoder, const Json& stated, std::string_view layer_type,
               std::string_view base_key) {
  const Config& config = decoder.config();
  const Config parameters(stated);
  // A rope_scaling that someone added to a config of transformers 5 leaves the rest in rope_parameters.
  const Json all = config.json().find("rope_parameters").value_or(Json());
  const Json beside = all.find(layer_type).value_or(all);
  const auto setting = [&](std::string_view key, std::string_view outer_key) {
    if (auto found = parameters.find(key)) return found;
    return beside.has(key) ? beside.find(key) : config.find(outer_key);
  };
  const std::optional<Json> type = parameters.find({"rope_type", "type"});
  const std::optional<Json> base = setting("rope_theta", base_key);
  const std::optional<Json> fraction = setting("partial_rotary_factor", "partial_rotary_factor");
  if (fraction && as_positive(*fraction) > 1) throw fraction->error("should be at most 1");
  return {parameters, type ? type->as<std::string>() : "default", as_positive(base ? *base : config.at(base_key)),
          fraction ? fraction->as<double>() : 1};
}

Json stated_rope(const Config& config) {
  const std::optional<Json> scaling = config.json().find("rope_scaling");
  if (scaling && scaling->size() > 0) return *scaling;
  // transformers takes a null here for its default too.
  if (const auto parameters = config.json().find("rope_parameters")) return *parameters;
  return config.defaults().find("rope_parameters").value_or(Json::parse("{}", config.json().file()));
}

InputError unsupported_scaling(const Rope& rope) {
  const std::string_view key = rope.parameters.has("rope_type") ? "rope_type" : "type";
  return rope.parameters.unsupported(key, "has no such RoPE scaling for this family");
}

uint32_t original_context(const DecoderBuilder& decoder, const Rope& rope) {
  constexpr std::string_view kKey = "original_max_position_embeddings";
  if (decoder.config().json().has(kKey)) return decoder.config().count(kKey);
  if (rope.parameters.has(kKey)) return rope.parameters.count(kKey);
  return decoder.config().count(decoder.config().has(kKey) ? kKey : "max_position_embeddings");
}

// YaRN and LongRoPE may leave the factor to follow from the two context lengths.
float context_factor(const DecoderBuilder& decoder, const Rope& rope) {
  if (rope.parameters.has("factor")) return rope.parameters.positive("factor");
  return static_cast<float>(decoder.config().count("max_position_embeddings")) / original_context(decoder, rope);
}

// llama.cpp ramps between whole dimensions, and for most architectures between those of the default betas.
void check_yarn_ramp(const DecoderBuilder& decoder, const Rope& rope, uint32_t dimensions, const RopeOptions& options) {
  const Config& yarn = rope.parameters;
  const double context = original_context(decoder, rope);
  const auto dimension_of = [&](double turns) {
    return std::clamp(dimensions * std::log(context / (turns * kTurn)) / (2 * std::log(double{rope.base})), 0.0,
                      dimensions - 1.0);
  };
  const float fast = yarn.has("beta_fast") ? yarn.positive("beta_fast") : kBetaFast;
  const float slow = yarn.has("beta_slow") ? yarn.positive("beta_slow") : kBetaSlow;
  decoder.set("rope.scaling.yarn_beta_fast", fast);
  decoder.set("rope.scaling.yarn_beta_slow", slow);

  const bool same_start = std::floor(dimension_of(fast)) == std::floor(dimension_of(kBetaFast));
  const bool same_end = std::ceil(dimension_of(slow)) == std::ceil(dimension_of(kBetaSlow));
  if (!options.yarn_betas && !(same_start && same_end)) {
    if (!options.inexact_yarn) {
      throw yarn.unsupported(same_start ? "beta_slow" : "beta_fast", "reads no such setting for this family");
    }
    decoder.notice(
        "runtime-differs",
        fmt::format("llama.cpp does not read YaRN's betas from this family's files; run it with --yarn-beta-fast {} "
                    "--yarn-beta-slow {} to match the source model",
                    fast, slow));
  }
  if (!options.inexact_yarn) yarn.require_flag("truncate", true);
  if (!yarn.get("truncate", true)) {
    decoder.notice(
        "runtime-differs",
        "llama.cpp starts and ends YaRN's ramp at whole dimensions, and this model between them (truncate), so some "
        "of RoPE's frequencies will differ; no file can prevent that");
  }
}

// Model cards tell people to add YaRN to config.json, and they leave the context length as it was. llama-server would
// give no slot more than that. A length that is well past the original one was chosen with YaRN in mind.
void extend_context(const DecoderBuilder& decoder, uint32_t original, float factor) {
  const uint32_t stated = decoder.config().count("max_position_embeddings");
  const auto extended = static_cast<uint32_t>(std::min<double>(double{factor} * original, kMaxCount));
  if (stated >= extended || stated / 2 >= original) return;
  decoder.set("context_length", extended);
  decoder.notice(
      "context-extended",
      fmt::format("max_position_embeddings is {}, but YaRN stretches {} tokens by {}; wrote a context_length "
                  "of {}",
                  stated, original, factor, extended));
}

// transformers passes these over too, so the model has never run with them.
void notice_misplaced_yarn(const DecoderBuilder& decoder, const Rope& rope) {
  const auto names_yarn = [](const std::optional<Json>& stated) {
    return stated && stated->is_object() &&
           (stated->get<std::string_view>("type", "") == "yarn" ||
            stated->get<std::string_view>("rope_type", "") == "yarn");
  };
  const Json& whole = decoder.whole_checkpoint().config();
  if (!names_yarn(rope.parameters.json()) && !names_yarn(whole.find("rope_scaling")) &&
      !names_yarn(whole.find("rope_parameters"))) {
    return;
  }
  decoder.notice("yarn-ignored",
                 "config.json names YaRN where it has no effect, so the context is not extended; it belongs in the "
                 "rope_type of the language model's own rope_parameters or rope_scaling");
}

void add_yarn(const DecoderBuilder& decoder, const Rope& rope, uint32_t dimensions, const RopeOptions& options) {
  const Config& yarn = rope.parameters;
  const float factor = context_factor(decoder, rope);
  decoder.set("rope.scaling.type", "yarn");
  decoder.set("rope.scaling.factor", factor);
  decoder.set("rope.scaling.original_context_length", original_context(decoder, rope));
  extend_context(decoder, original_context(decoder, rope), factor);
  if (factor != 1) check_yarn_ramp(decoder, rope, dimensions, options);
  // llama.cpp's converter records these two, though no graph of these families reads them.
  if (const auto value = yarn.find("extrapolation_factor")) {
    decoder.set("rope.scaling.yarn_ext_factor", value->as<float>());
  }
  if (const auto value = yarn.find({"attention_factor", "attn_factor"})) {
    decoder.set("rope.scaling.yarn_attn_factor", value->as<float>());
  }

  // The magnitude of the rotation. llama.cpp multiplies its own by rope.scaling.attn_factor.
  const auto magnitude = [factor](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double mscale = yarn.get("mscale", 0.0);
  const double all_dim = yarn.get("mscale_all_dim", 0.0);
  double wanted = mscale != 0 && all_dim != 0 ? magnitude(mscale) / magnitude(all_dim) : magnitude(1);
  if (yarn.has("attention_factor")) wanted = yarn.positive("attention_factor");
  double applied = magnitude(1);
  if (options.yarn_log_multiplier && all_dim != 0) {
    decoder.set("rope.scaling.yarn_log_multiplier", static_cast<float>(all_dim));
    applied /= magnitude(all_dim);
  }
  if (options.own_yarn_magnitude) return;
  if (std::abs(wanted / applied - 1) > 1e-6) {
    decoder.set("rope.scaling.attn_factor", static_cast<float>(wanted / applied));
  }
}

// Llama 3 slows the long waves by `factor`, keeps the short ones, and blends those between. In float32, as
// transformers computes it.
void add_llama3_factors(const DecoderBuilder& decoder, const Rope& rope, uint32_t dimensions) {
  const float factor = rope.parameters.positive("factor");
  const float low = rope.parameters.positive("low_freq_factor");
  const float high = rope.parameters.positive("high_freq_factor");
  const auto context = static_cast<float>(original_context(decoder, rope));
  std::vector<float> divisors;
  for (uint32_t i = 0; i < dimensions; i += 2) {
    const auto power = static_cast<float>(std::pow(double{rope.base}, static_cast<float>(i) / dimensions));
    const float wavelength = 1 / (1 / power) * static_cast<float>(kTurn);
    const float turns = 1 / wavelength * context;
    const float kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(kept == 0 ? factor : 1 / ((1 - kept) / factor + kept));
  }
  decoder.add("rope_freqs.weight", View::constant(std::move(divisors)));
}

void add_long_rope(const DecoderBuilder& decoder, const Rope& rope, uint32_t dimensions) {
  const uint32_t context = original_context(decoder, rope);
  const double factor = context_factor(decoder, rope);
  const double magnitude = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(context));
  decoder.set("rope.scaling.type", "longrope");
  decoder.set("rope.scaling.original_context_length", context);
  decoder.set("rope.scaling.attn_factor", rope.parameters.get("attention_factor", static_cast<float>(magnitude)));
  for (const std::string_view length : {"long", "short"}) {
    const Json list = rope.parameters.at(fmt::format("{}_factor", length));
    if (list.size() != dimensions / 2) {
      throw list.error(fmt::format("has {} items, but should have {}", list.size(), dimensions / 2));
    }
    std::vector<float> divisors;
    for (const Json& item : list.elements()) divisors.push_back(as_positive(item));
    decoder.add(fmt::format("rope_factors_{}.weight", length), View::constant(std::move(divisors)));
  }
  if (factor > 1) {
    decoder.notice(
        "runtime-differs",
        fmt::format("llama.cpp picks LongRoPE's factors by the context's size, and the source model by the text's "
                    "length; to match it on texts of up to {0} tokens, run it with --ctx-size {0} or less",
                    context));
  }
}

}  // namespace

Rope read_rope(const DecoderBuilder& decoder) {
  const Json stated = stated_rope(decoder.config());
  const std::string_view type = Config(stated).spelling({"full_attention", "indexed_attention", "hybrid"});
  return rope_from(decoder, stated.find(type).value_or(stated), type, "rope_theta");
}

std::optional<Rope> read_sliding_rope(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const std::string_view base_key = config.has("rope_local_base_freq") ? "rope_local_base_freq" : "rope_theta";
  for (const std::string_view key : {"rope_scaling", "rope_parameters"}) {
    const auto stated = config.find(key).value_or(Json()).find("sliding_attention");
    if (stated) return rope_from(decoder, *stated, "sliding_attention", base_key);
  }
  if (!config.has("rope_local_base_freq")) return std::nullopt;
  return Rope{Config(Json()), "default", config.positive(base_key), 1};
}

Rope with_rotary_dim(const DecoderBuilder& decoder, Rope rope) {
  const Config& config = decoder.config();
  if (rope.fraction != 1 || !config.has("rotary_dim")) return rope;
  rope.fraction = config.count("rotary_dim") / static_cast<double>(decoder.sizes.head);
  if (rope.fraction > 1) throw config.at("rotary_dim").error("is more than head_dim");
  return rope;
}

Rope add_rope(const DecoderBuilder& decoder, const RopeOptions& options) {
  Rope rope = read_rope(decoder);
  if (rope.type != "yarn") notice_misplaced_yarn(decoder, rope);
  add_rope(decoder, rope, options);
  return rope;
}

uint32_t rotary_dimensions(const DecoderBuilder& decoder, const Rope& rope) {
  const auto dimensions = static_cast<uint32_t>(static_cast<double>(decoder.sizes.head) * rope.fraction);
  if (dimensions == 0 || dimensions % 2 != 0 || dimensions > kMaxRotaryDimensions) {
    throw InputError(decoder.config().json().file(),
                     "head_dim implies {} rotary dimensions, but they should be an even number up to {}", dimensions,
                     kMaxRotaryDimensions);
  }
  return dimensions;
}

void add_rope(const DecoderBuilder& decoder, const Rope& rope, const RopeOptions& options) {
  if (rope.fraction != 1 && !options.partial) {
    throw InputError(decoder.config().json().file(),
                     "partial_rotary_factor is {}, but llama.cpp turns whole heads in this family", rope.fraction);
  }
  const uint32_t dimensions = rotary_dimensions(decoder, rope);
  decoder.set("rope.dimension_count", dimensions);
  decoder.set("rope.freq_base", rope.base);

  // Dynamic scaling begins only past max_position_embeddings, the file's context length.
  if (rope.type == "default" || rope.type == "mrope" || rope.type == "dynamic") return;
  if (rope.type == "linear") {
    decoder.set("rope.scaling.type", "linear");
    decoder.set("rope.scaling.factor", rope.parameters.positive("factor"));
  } else if (rope.type == "yarn" && options.yarn) {
    add_yarn(decoder, rope, dimensions, options);
  } else if (rope.type == "llama3" && options.frequency_factors) {
    add_llama3_factors(decoder, rope, dimensions);
  } else if ((rope.type == "longrope" || rope.type == "su") && options.long_rope) {
    add_long_rope(decoder, rope, dimensions);
  } else {
    throw unsupported_scaling(rope);
  }
}

void add_sliding_rope(const DecoderBuilder& decoder, const Rope& sliding) {
  if (sliding.type != "default") throw unsupported_scaling(sliding);
  sliding.parameters.require_number("partial_rotary_factor", 1);
  decoder.set("rope.freq_base_swa", sliding.base);
}

void add_partial_sliding_rope(const DecoderBuilder& decoder, const Rope& sliding) {
  if (sliding.type != "default") throw unsupported_scaling(sliding);
  decoder.set("rope.freq_base_swa", sliding.base);
  decoder.set("rope.dimension_count_swa", rotary_dimensions(decoder, sliding));
}

Rope add_multimodal_rope(const DecoderBuilder& decoder, const RopeOptions& options,
                         std::vector<int32_t> default_sections) {
  constexpr size_t kAxes = 4;  // time, height, width and one that is unused
  Rope rope = add_rope(decoder, options);
  std::vector<int32_t> sections = std::move(default_sections);
  std::optional<Json> stated = rope.parameters.find("mrope_section");
  if (!stated) stated = decoder.config().find("rope_parameters").value_or(Json()).find("mrope_section");
  if (stated) {
    sections = stated->as<std::vector<int32_t>>();
    if (sections.empty() || sections.size() > kAxes || std::ranges::min(sections) < 0 || sections[0] == 0) {
      throw stated->error("should hold up to 4 counts");
    }
  }
  sections.resize(kAxes);
  decoder.set("rope.dimension_sections", sections);
  return rope;
}

}  // namespace togguf::families
