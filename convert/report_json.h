#pragma once

#include <nlohmann/json_fwd.hpp>

#include "togguf/convert.h"

namespace togguf::convert {

// The fields that the JSON of every run holds.
nlohmann::json totals_json(const RunTotals& totals);
// Adds their texts under `key`, and their codes, in the same order, under "notice_codes".
void add_notices(nlohmann::json& object, const char* key, const Notices& notices);
// ASCII, so that no terminal takes any of it for a command.
std::string json_text(const nlohmann::json& object);

std::string report_json(const ConvertReport& report);

}  // namespace togguf::convert
