#include "families/blocks/module.h"

#include <algorithm>
#include <stdexcept>

namespace togguf::families {

std::vector<ModuleBuilder> ModuleBuilder::numbered(std::string_view gguf_list, std::string_view list,
                                                   uint32_t count) const {
  std::vector<ModuleBuilder> items;
  items.reserve(count);
  for (uint32_t i = 0; i < count; ++i) {
    items.emplace_back(under(fmt::format("{}.{}", list, i)), *model_, fmt::format("{}.{}.", gguf_list, i));
  }
  return items;
}

void ModuleBuilder::set(std::string_view key, Value value) const {
  model_->metadata.set(fmt::format("{}.{}", model_->metadata.architecture(), key), std::move(value));
}

void ModuleBuilder::set_count(std::string_view key, uint64_t count) const {
  if (!std::in_range<uint32_t>(count)) throw InputError(config().file(), "implies a {} of {}", key, count);
  set(key, static_cast<uint32_t>(count));
}

void ModuleBuilder::add(std::string_view name, View view, std::optional<TensorType> fixed_type) const {
  model_->add(std::string(gguf_prefix_).append(name), std::move(view), fixed_type);
}

void ModuleBuilder::copy(std::string_view name, std::string_view source_name, const Shape& shape) const {
  add(name, take(source_name, shape));
}

void ModuleBuilder::copy_or_zeros(std::string_view name, std::string_view source_name, const Shape& shape,
                                  bool stored) const {
  add(name, stored ? take(source_name, shape) : View::filled(shape, 0));
}

void ModuleBuilder::copy_weight(std::string_view name, std::string_view source_name, const Shape& shape,
                                bool bias) const {
  copy(fmt::format("{}.weight", name), fmt::format("{}.weight", source_name), shape);
  if (bias) copy(fmt::format("{}.bias", name), fmt::format("{}.bias", source_name), {shape.at(0)});
}

void ModuleBuilder::copy_weight_and_bias(std::string_view name, std::string_view source_name,
                                         const Shape& shape) const {
  copy_weight(name, source_name, shape, /*bias=*/true);
}

View& ModuleBuilder::added(std::string_view name) const {
  const std::string whole = std::string(gguf_prefix_).append(name);
  const auto found = std::ranges::find(model_->tensors.rbegin(), model_->tensors.rend(), whole, &ModelTensor::name);
  if (found == model_->tensors.rend()) throw std::logic_error(whole + " has not been added");
  return found->view;
}

void ModuleBuilder::scale(std::string_view name, float factor) const {
  View& view = added(name);
  if (factor != 1) view = view.times(factor);
}

void ModuleBuilder::add_zero_biases(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    add(fmt::format("{}.bias", name), View::filled({added(fmt::format("{}.weight", name)).size(0)}, 0));
  }
}

View ModuleBuilder::take_depthwise(std::string_view source_name, uint64_t channels, uint64_t kernel) const {
  return under(source_name).take("weight", {channels, 1, kernel}).reshape({channels, kernel});
}

}  // namespace togguf::families
