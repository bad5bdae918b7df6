#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/checkpoint/stored_tensor.h"

namespace togguf::fuzz {

// Each target defines these two. `parse` may throw togguf::Error and nothing else; it must accept every seed.
void parse(std::string_view bytes);
std::vector<std::string> seeds();

// A file in memory that holds `bytes` until the next call.
Path as_file(std::string_view bytes);

// Aborts, which libFuzzer reports as a finding.
void require(bool promise);
// What stored_tensor.h promises of a reader's result.
void require_inside_file(const io::StoredTensor& tensor);

}  // namespace togguf::fuzz
