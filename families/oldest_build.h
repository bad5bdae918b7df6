#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/tensor_type.h"
#include "families/registry.h"

// The oldest llama.cpp build that is known to run something. Older ones may too.
namespace togguf::families {

// For the family's usual files, in the types that every build has.
uint32_t oldest_build(const Family& family);

// For a file with these keys and tensor types. None if its architecture has no record.
std::optional<uint32_t> oldest_build(const Metadata& metadata, std::span<const TensorType> types);

}  // namespace togguf::families
