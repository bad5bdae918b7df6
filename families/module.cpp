#include "families/module.h"

namespace togguf::families {

void Module::add(std::string_view name, View view, std::optional<TensorType> fixed_type) const {
  model_->add(std::string(gguf_prefix_).append(name), std::move(view), fixed_type);
}

void Module::copy(std::string_view name, std::string_view source_name, const Shape& shape) const {
  add(name, take(source_name, shape));
}

void Module::copy_or_zeros(std::string_view name, std::string_view source_name, const Shape& shape, bool stored) const {
  add(name, stored ? take(source_name, shape) : View::filled(shape, 0));
}

void Module::copy_weight(std::string_view name, std::string_view source_name, const Shape& shape, bool bias) const {
  copy(fmt::format("{}.weight", name), fmt::format("{}.weight", source_name), shape);
  if (bias) copy(fmt::format("{}.bias", name), fmt::format("{}.bias", source_name), {shape.at(0)});
}

}  // namespace togguf::families
