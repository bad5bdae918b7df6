#include "verify/file/graph_layer.h"
#include "verify/runtime/probes.h"

namespace togguf::verify {
namespace {

Json complete(const Server& server, std::string_view fields) {
  return server.post(
      "/completion",
      fmt::format(R"({{"prompt": "The answer is", "cache_prompt": false, "return_tokens": true, {}}})", fields));
}

// Returns what the template puts between the assistant's answer and the next question.
std::string text_between_turns(const Server& server) {
  const Json reply = server.post("/apply-template", R"({"messages": [{"role": "user", "content": "first question"},
      {"role": "assistant", "content": "first answer"}, {"role": "user", "content": "second question"}]})");
  const auto prompt = reply.get<std::string>("prompt");
  if (prompt.find("second question") == std::string::npos)
    throw Error("the rendered prompt lacks the user's message: '{:.200}'", prompt);
  constexpr std::string_view kAnswer = "first answer";
  const size_t answer = prompt.find(kAnswer);
  if (answer == std::string::npos) return "";
  const std::string rest = prompt.substr(answer + kAnswer.size());
  return rest.substr(0, rest.find("second question"));
}

// A model whose turns end in a token that does not stop the runtime goes on talking to itself.
std::string check_end_of_turn(const Server& server, const Metadata& metadata, std::string_view between) {
  constexpr double kControl = 3;
  constexpr double kUserDefined = 4;
  const Value* list = metadata.find("tokenizer.ggml.tokens");
  const Value* kinds = metadata.find("tokenizer.ggml.token_type");
  if (list == nullptr || kinds == nullptr) return "";
  const std::vector<std::string_view> tokens = list->texts();
  const std::vector<double> types = kinds->numbers();
  // Some templates end the last turn with another token than the earlier ones.
  const std::string_view source = metadata.text("tokenizer.chat_template").value_or("");
  const std::optional<double> eos = metadata.number("tokenizer.ggml.eos_token_id");
  std::vector<std::string> tried;
  for (size_t id = 0; id < std::min(tokens.size(), types.size()); ++id) {
    const bool is_special = (types[id] == kControl || types[id] == kUserDefined) &&
                            tokens[id].find_first_not_of(" \t\r\n") != std::string::npos;
    if (!is_special ||
        (between.find(tokens[id]) == std::string::npos && (eos != id || source.find(tokens[id]) == std::string::npos)))
      continue;
    const Json reply =
        complete(server, fmt::format(R"("n_predict": 2, "temperature": 0, "logit_bias": [[{}, 1e6]])", id));
    if (reply.get<std::string>("stop_type") == "eos") return fmt::format(", and at the template's {}", tokens[id]);
    tried.emplace_back(tokens[id]);
  }
  if (tried.empty()) return "";
  throw Error("the template ends a turn with {}, which does not stop generation; set tokenizer.ggml.eot_token_id",
              first_of(tried));
}

// The runtime is asked, because its default for a file without the key depends on the tokenizer.
std::string check_prompt_end(const Server& server, const Metadata& metadata) {
  const auto tokens_of_prompt = [&](bool framed) {
    return server.post("/tokenize", fmt::format(R"({{"content": "The answer is", "add_special": {}}})", framed))
        .get<std::vector<uint64_t>>("tokens");
  };
  const std::vector<uint64_t> bare = tokens_of_prompt(false);
  const std::vector<uint64_t> framed = tokens_of_prompt(true);
  if (bare.empty() || framed.empty() || bare.back() == framed.back()) return "a prompt ends with its own last token";
  throw Error(
      "every prompt gets token {} after it, which ends the text; set tokenizer.ggml.add_eos_token to false, or "
      "for an embedding model set {}.pooling_type",
      framed.back(), metadata.architecture());
}

std::string check_sampling(const Server& server) {
  const std::string fields =
      fmt::format(R"("n_predict": 8, "seed": 7, "temperature": 1, "ignore_eos": true, {})", kAsciiAnswer);
  const auto first = complete(server, fields).get<std::vector<uint64_t>>("tokens");
  const auto second = complete(server, fields).get<std::vector<uint64_t>>("tokens");
  if (first.size() != 8) throw Error("8 tokens were asked for, and {} came", first.size());
  if (first != second) throw Error("one seed gave {} and then {}", to_string(first), to_string(second));
  return "one seed gives the same 8 tokens twice";
}

std::string check_grammar(const Server& server) {
  const auto answer =
      complete(server, R"("n_predict": 16, "grammar": "root ::= \"yes\" | \"no\"")").get<std::string>("content");
  if (answer != "yes" && answer != "no") throw Error("a grammar of yes or no gave '{:.100}'", answer);
  return "the answer keeps to a grammar";
}

std::string check_stopping(const Server& server, const Metadata& metadata, std::string_view between_turns) {
  const std::string forced = R"("n_predict": 24, "grammar": "root ::= \"one, two\"")";
  if (complete(server, forced).get<std::string>("stop_type") != "eos")
    throw Error("a finished answer does not end in a token that stops generation");
  const Json reply = complete(server, forced + R"(, "stop": [","])");
  if (reply.get<std::string>("content") != "one")
    throw Error("a stop word of ',' in 'one, two' gave '{:.100}'", reply.get<std::string>("content"));
  return "stops at a stop word, at the end of text" + check_end_of_turn(server, metadata, between_turns);
}

TokenRates measure_rates(const Server& server, const Metadata& metadata) {
  const Json timings =
      server
          .post(
              "/completion",
              fmt::format(
                  R"({{"prompt": {}, "n_predict": 16, "temperature": 0, "cache_prompt": false, "ignore_eos": true, {}}})",
                  prompt_tokens(server, metadata, 128), kAsciiAnswer))
          .at("timings");
  return {timings.get<double>("prompt_per_second"), timings.get<double>("predicted_per_second")};
}

}  // namespace

void check_serving(const Server& server, const Metadata& metadata, FileReport& report) {
  Layer& layer = report.serving;
  if (is_encoder(metadata)) return layer.skip("", "an embedding model generates no text", kNotApplicable);
  std::string between_turns;
  if (metadata.has("tokenizer.chat_template")) {
    layer.check("template", [&] {
      between_turns = text_between_turns(server);
      return "renders a conversation of three turns";
    });
  } else {
    report.notices.push_back({"no-chat-template", "there is no chat template to check"});
  }
  layer.check("prompt", [&] { return check_prompt_end(server, metadata); });
  layer.check("sampling", [&] { return check_sampling(server); });
  layer.check("stopping", [&] { return check_stopping(server, metadata, between_turns); });
  layer.check("grammar", [&] { return check_grammar(server); });
  layer.check("rates", [&] {
    report.rates = measure_rates(server, metadata);
    return fmt::format("prefill {:.1f}, decode {:.1f} tokens a second on the CPU", report.rates->prefill,
                       report.rates->decode);
  });
}

}  // namespace togguf::verify
