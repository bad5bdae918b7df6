#include "tools/release/rungs.h"

#include <algorithm>

#include "base/text.h"
#include "convert/ladder.h"
#include "convert/request.h"
#include "quant/recipe/overrides.h"

namespace togguf::tools {
namespace {

struct UsualRung {
  const char* type;
  double bits;              // roughly
  uint64_t fewest_weights;  // a smaller model is of little use in it
  bool needs_importance;
};

constexpr uint64_t kBillion = 1'000'000'000;
constexpr UsualRung kUsualRungs[] = {
    {"q8_0", 8.5, 0, false},
    {"q6_k", 6.6, 0, false},
    {"q5_k_m", 5.7, 0, false},
    {"q4_k_m", 4.9, 0, false},
    {"iq4_xs", 4.3, 0, false},
    {"q3_k_m", 3.9, 0, false},
    {"q2_k", 3.0, 0, true},
    {"iq3_xxs", 3.1, 7 * kBillion, true},
    {"iq2_m", 2.7, 7 * kBillion, true},
    {"iq2_xxs", 2.1, 60 * kBillion, true},
};

std::string name_of_rung(const RungChoice& choice) {
  const pipeline::Rung rung = planned_rung(choice);
  return rung.name.empty() ? std::string(quant::shortest_name(upper_case(rung.type))) : rung.name;
}

}  // namespace

std::vector<RungChoice> chosen_rungs(const ConvertOptions& options, Notices& notices) {
  std::vector<RungChoice> rungs;
  for (const std::string& type : options.types) add_rungs(rungs, {{.type = lower_case(type)}});
  if (options.quantize.fit) add_rungs(rungs, {{.fit_bytes = *options.quantize.fit}});
  for (const FitSize& size : options.fits)
    add_rungs(rungs, {{.fit_bytes = size.bytes, .fit_bits = size.bits_per_weight}});
  for (const TypeVariant& variant : options.variants) {
    RungChoice& choice = rungs.emplace_back(RungChoice{.type = lower_case(variant.type), .variant = variant.name});
    std::ranges::transform(convert::overrides_of(variant.tensor_types, notices), std::back_inserter(choice.rules),
                           quant::format_override);
  }
  return rungs;
}

std::vector<RungChoice> usual_rungs(uint64_t weights, double source_bits, bool has_importance) {
  constexpr double kWorthASecondRounding = 0.5;  // bits a weight
  std::vector<RungChoice> rungs;
  if (source_bits < kUsualRungs[0].bits + kWorthASecondRounding) rungs.push_back({.type = "auto"});
  for (const UsualRung& rung : kUsualRungs) {
    if (rung.bits + kWorthASecondRounding > source_bits || weights < rung.fewest_weights) continue;
    if (has_importance || !rung.needs_importance) rungs.push_back({.type = rung.type});
  }
  return rungs;
}

void add_rungs(std::vector<RungChoice>& rungs, const std::vector<RungChoice>& more) {
  for (const RungChoice& choice : more) {
    if (std::ranges::count(rungs, name_of_rung(choice), name_of_rung) == 0) rungs.push_back(choice);
  }
}

pipeline::Rung planned_rung(const RungChoice& choice) {
  ConvertOptions options;
  if (!choice.variant.empty()) {
    TypeVariant& variant = options.variants.emplace_back(TypeVariant{.name = choice.variant, .type = choice.type});
    for (const std::string& rule : choice.rules) variant.tensor_types.push_back({.rule = rule});
  } else if (!choice.type.empty()) {
    options.types = {choice.type};
  } else {
    options.fits = {{choice.fit_bytes, choice.fit_bits}};
  }
  pipeline::Request request;
  Notices none;
  convert::add_ladder(options, request, none);
  return request.rungs.empty() ? pipeline::Rung{.type = request.types.at(0)} : request.rungs[0];
}

void mark_beaten(std::vector<RecordedModel>& models) {
  for (RecordedModel& item : models) {
    const ReleasedModel* best = &item.model;
    for (const RecordedModel& rival : models) {
      const ReleasedModel& other = rival.model;
      if (!best->quality || !other.quality || other.bytes >= item.model.bytes) continue;
      if (other.quality->divergence < best->quality->divergence) best = &other;
    }
    item.model.left_out_for = best == &item.model ? "" : best->type;
  }
}

}  // namespace togguf::tools
