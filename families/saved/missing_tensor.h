#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace togguf::families {

// The likely cause that a checkpoint lacks the tensor, worded to end a message.
// `present` are the names in the checkpoint, and `unused` those of them that have no place yet.
std::string why_missing(std::string_view name, const std::vector<std::string_view>& present,
                        const std::vector<std::string_view>& unused);

}  // namespace togguf::families
