#include <cmath>
#include <numeric>

#include "verify/file/graph_layer.h"
#include "verify/runtime/probes.h"

namespace togguf::verify {
namespace {

// Long, since llama.cpp gives only batches of 32 tokens or more to some back ends.
constexpr std::string_view kProbeText =
    "The river rises in the hills and runs south for two hundred miles, past farms, mills and three old towns, before "
    "it "
    "meets the sea. In spring the snow melts and the water stands high, so the ferries stop and people take the long "
    "road "
    "over the stone bridge. In summer it is low enough for children to wade across. Traders once brought salt and "
    "cloth "
    "upstream, and went back down with timber, wool and grain. Today the boats carry mostly visitors, who come to see "
    "the "
    "birds in the marshes and to hear the story of the great flood, which every guide tells in a slightly different";

double cosine_of(const std::vector<double>& a, const std::vector<double>& b) {
  const auto dot = [](const auto& x, const auto& y) { return std::inner_product(x.begin(), x.end(), y.begin(), 0.0); };
  return a.size() == b.size() ? dot(a, b) / std::sqrt(dot(a, a) * dot(b, b)) : 0;
}

// The server writes null for NaN.
double finite_number(const std::optional<Json>& number) {
  if (!number || !number->is_number()) throw Error("the model's output is NaN or infinite");
  return number->as<double>();
}

}  // namespace

std::string prompt_tokens(const Server& server, const Metadata& metadata, size_t most) {
  const double context = metadata.number(metadata.architecture() + ".context_length").value_or(0);
  if (context >= 2 && context < 2.0 * most) most = static_cast<size_t>(context / 2);
  const Json reply = server.post("/tokenize", fmt::format(R"({{"content": "{}", "add_special": true}})", kProbeText));
  std::vector<uint64_t> tokens = reply.get<std::vector<uint64_t>>("tokens");
  if (tokens.empty()) throw Error("the tokenizer turns a paragraph into no tokens");
  tokens.resize(std::min(tokens.size(), most));
  return to_string(tokens);
}

Evaluation evaluate_prompt(const Server& server, const Metadata& metadata) {
  const std::string prompt = prompt_tokens(server, metadata, 48);
  Evaluation evaluation;
  if (is_encoder(metadata)) {
    for (const Json& result : server.post("/embedding", fmt::format(R"({{"content": {}}})", prompt)).elements()) {
      for (const Json& row : result.at("embedding").elements()) {
        for (const Json& number : row.elements()) evaluation.embedding.push_back(finite_number(number));
      }
    }
    if (!(cosine_of(evaluation.embedding, evaluation.embedding) > 0))
      throw Error("the embedding is empty or all zeros");
    return evaluation;
  }
  // The probabilities are the model's own, from before the grammar.
  const Json reply = server.post(
      "/completion",
      fmt::format(R"({{"prompt": {}, "n_predict": 1, "n_probs": 100, "temperature": 0, {}}})", prompt, kAsciiAnswer));
  for (const Json& step : reply.at("completion_probabilities").elements()) {
    for (const Json& token : step.at("top_logprobs").elements()) {
      evaluation.log_probabilities[token.get<uint32_t>("id")] = finite_number(token.find("logprob"));
    }
  }
  // A norm turns activations that overflow into zeros, not into NaN.
  const auto differ = [](const auto& a, const auto& b) { return a.second != b.second; };
  if (std::ranges::adjacent_find(evaluation.log_probabilities, differ) == evaluation.log_probabilities.end()) {
    throw Error("every token is equally likely, as when activations overflow or weights are zero");
  }
  return evaluation;
}

// The CPU rounds activations to 8 bits where other back ends keep 16 or 32, so they never agree exactly.
std::string require_agreement(const Evaluation& reference, const Evaluation& other) {
  constexpr double kLeastCosine = 0.98;
  constexpr double kMostNats = 0.75;
  if (!reference.embedding.empty()) {
    const double cosine = cosine_of(reference.embedding, other.embedding);
    if (cosine < kLeastCosine) throw Error("the embeddings' cosine is {:.4f}; the limit is {}", cosine, kLeastCosine);
    return fmt::format("the embeddings' cosine is {:.4f}", cosine);
  }
  double least = 0;
  for (const auto& [id, value] : other.log_probabilities) least = std::min(least, value);
  double weighted = 0;
  double weights = 0;
  for (const auto& [id, value] : reference.log_probabilities) {
    const auto found = other.log_probabilities.find(id);
    weighted += std::exp(value) * std::abs(value - (found != other.log_probabilities.end() ? found->second : least));
    weights += std::exp(value);
  }
  const double nats = weighted / weights;
  if (!(nats <= kMostNats))
    throw Error("log-probabilities differ by {:.3f} on average; the limit is {}", nats, kMostNats);
  return fmt::format("log-probabilities differ by {:.3f} on average", nats);
}

}  // namespace togguf::verify
