#include "tests/families/samples/samples.h"

#include <algorithm>
#include <stdexcept>

namespace togguf::test {
namespace {

template <typename Samples>
std::vector<void (*)(Samples&)>& sample_adders() {
  static std::vector<void (*)(Samples&)> adders;
  return adders;
}

template <typename Samples>
const Samples& collected_samples() {
  static const Samples samples = [] {
    Samples all;
    for (const auto add : sample_adders<Samples>()) add(all);
    return all;
  }();
  return samples;
}

template <typename Sample>
const Sample& sample_named(const std::vector<Sample>& samples, std::string_view name) {
  const auto found = std::ranges::find(samples, name, &Sample::name);
  if (found == samples.end()) throw std::out_of_range(fmt::format("there is no sample {}", name));
  return *found;
}

}  // namespace

SampleRegistration::SampleRegistration(void (*add_families)(FamilySamples&), void (*add_towers)(TowerSamples&)) {
  sample_adders<FamilySamples>().push_back(add_families);
  if (add_towers != nullptr) sample_adders<TowerSamples>().push_back(add_towers);
}

const FamilySamples& family_samples() { return collected_samples<FamilySamples>(); }
const TowerSamples& tower_samples() { return collected_samples<TowerSamples>(); }
TinyModel sample(std::string_view name) { return sample_named(family_samples(), name).model; }
TowerSample tower_sample(std::string_view name) { return sample_named(tower_samples(), name); }

}  // namespace togguf::test
