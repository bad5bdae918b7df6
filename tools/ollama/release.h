#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace togguf::tools {

// A version of Ollama. By default the newest, which is later than any that has a number.
struct OllamaRelease {
  std::array<uint32_t, 3> numbers = {std::numeric_limits<uint32_t>::max(), 0, 0};

  // "0.24", "v0.32.15", "0.33.0-rc1" or "newest".
  static std::optional<OllamaRelease> parse(std::string_view text);
  // "0.24.0" or "newest".
  std::string text() const;
  // "Ollama 0.24.0", or just "Ollama" for the newest.
  std::string name() const;

  auto operator<=>(const OllamaRelease&) const = default;

  // Before that, it had an engine of its own beside a copy of llama.cpp, and ignored a GGUF's Jinja template.
  bool uses_llama_server() const { return *this >= OllamaRelease{{0, 30, 0}}; }
  // Whether it loads the prediction layers that are optional for `convert`.
  bool loads_all_prediction_layers() const { return *this >= OllamaRelease{{0, 32, 8}}; }
  // The build of its llama-server, where that is known.
  std::optional<uint32_t> llama_cpp_build() const;
};

// The last whose source togguf follows.
inline constexpr OllamaRelease kLastKnownOllama = {{0, 32, 15}};

// The one that is named; else what `ollama --version` says of its server, or failing that of itself; else the newest.
OllamaRelease choose_ollama_release(const std::optional<std::string>& named, Notices& notices);

}  // namespace togguf::tools
