#pragma once

#include "tools/release/record.h"

namespace togguf::tools {

inline constexpr std::string_view kCardName = "README.md";
inline constexpr std::string_view kChartName = "divergence.svg";

// The model card, with the Hub's front matter.
std::string card_text(const ReleaseRecord& record);

// Whether togguf's part of the card can be found.
bool is_own_card(std::string_view card);
// `card` with togguf's part renewed, and whatever its publisher wrote around that kept.
std::string renewed_card(std::string_view card, const ReleaseRecord& record);

// For a line of Markdown, in which it then is nothing but text.
std::string markdown_text(std::string_view text);

}  // namespace togguf::tools
