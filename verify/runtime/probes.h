#pragma once

#include <map>
#include <vector>

#include "base/metadata.h"
#include "verify/report.h"
#include "verify/runtime/server.h"

// What is asked of a model that a server has loaded.
namespace togguf::verify {

// What a model makes of one fixed prompt.
struct Evaluation {
  std::map<uint32_t, double> log_probabilities;  // of the likeliest next tokens
  std::vector<double> embedding;                 // or, from an encoder, this
};

// Refuses a result that is not finite.
Evaluation evaluate_prompt(const Server& server, const Metadata& metadata);

// Returns how far apart they are. Refuses more than rounding explains.
std::string require_agreement(const Evaluation& reference, const Evaluation& other);

// Fills the serving layer and the rates.
void check_serving(const Server& server, const Metadata& metadata, FileReport& report);

// The prompt's first tokens, as a JSON list: at most `most`, and half the model's context.
std::string prompt_tokens(const Server& server, const Metadata& metadata, size_t most);

// llama-server fails a request whose answer is not UTF-8, which any model's answer can be where it is cut off.
inline constexpr std::string_view kAsciiAnswer = R"("grammar": "root ::= [\\t\\n -~]+")";

}  // namespace togguf::verify
