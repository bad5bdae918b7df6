#include "quant/recipe/name_list.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::quant {

std::string list_numbers(const std::vector<uint64_t>& numbers) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(numbers[first])
                                 : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return join(runs, ",");
}

std::string list_names(const std::vector<std::string>& names) {
  std::vector<std::string> items;
  std::map<std::string_view, std::vector<uint64_t>> layers_of_ending;
  for (const std::string& name : names) {
    if (const auto parts = split_layer_name(name)) {
      layers_of_ending[parts->ending].push_back(parts->layer);
    } else {
      items.push_back(name);
    }
  }
  for (auto& [ending, layers] : layers_of_ending) {
    std::ranges::sort(layers);
    items.push_back(layers.size() == 1 ? fmt::format("blk.{}{}", layers[0], ending)
                                       : fmt::format("blk.{{{}}}{}", list_numbers(layers), ending));
  }
  return join(items);
}

}  // namespace togguf::quant
