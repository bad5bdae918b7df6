#include "tests/evaluate/mock_model.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <random>

#include "base/text.h"
#include "evaluate/calibrate/statistics_plan.h"
#include "io/gguf/gguf.h"

namespace togguf::test {
namespace {

using runtime::Kind;

std::vector<evaluate::ModelTensorFacts> mock_tensors() {
  return {{"token_embd.weight", {ByteTokenizer::kVocabulary, 32}, true},
          {"blk.0.attn_norm.weight", {288}, false},
          {"blk.0.attn_q.weight", {8, 288}, true},
          {"blk.0.attn_k.weight", {8, 288}, true},
          {"blk.0.attn_v_b.weight", {3, 8, 32}, true},
          {"blk.0.ffn_gate_inp.weight", {kMockExperts, 64}, false},
          {"blk.0.ffn_gate_exps.weight", {kMockExperts, 32, 64}, true},
          {"blk.0.ffn_up_exps.weight", {kMockExperts, 32, 64}, true},
          {"blk.0.ffn_down_exps.weight", {kMockExperts, 64, 32}, true}};
}

class MockServer {
 public:
  void answer_next() {
    const runtime::Message request = channel_.receive();
    if (request.kind == Kind::greet) return channel_.send(Kind::done, runtime::Greeting(), "mock\n");
    if (request.kind == Kind::tokenize) {
      const evaluate::Tokens tokens =
          ByteTokenizer().tokenize(request.tail, request.fields<runtime::Tokenize>().parse_special != 0);
      return channel_.send(Kind::done, runtime::NoFields(), runtime::bytes_of(tokens.data(), tokens.size()));
    }
    if (request.kind == Kind::load) {
      const Metadata metadata = io::read_gguf(request.tail).metadata;
      noise_ = static_cast<float>(metadata.number("mock.noise").value());
      products_ = evaluate::expected_rehearsal(metadata, mock_tensors(), 1).products;
      return channel_.send(Kind::done,
                           runtime::Loaded{ByteTokenizer::kVocabulary, ByteTokenizer::kStart, /*most_chunks=*/2});
    }
    if (request.kind == Kind::rehearse) {
      for (const auto& [name, product] : products_) channel_.send(Kind::product, product, name);
      return channel_.send(Kind::done, runtime::Rehearsed());
    }
    if (request.kind == Kind::prepare) {
      batch_ = request.fields<runtime::Batch>();
      watched_ = split(request.tail, '\n');
      return channel_.send(Kind::done, batch_);
    }
    if (request.kind != Kind::run) return channel_.send(Kind::failed, runtime::NoFields(), "it has no template");
    for (const auto& [name, product] : products_) {
      if (std::ranges::count(watched_, name) > 0) send_input(name, product, request.tokens());
    }
    if (batch_.wants_logits != 0) send_logits(request.tokens());
    channel_.send(Kind::progress, runtime::Progress{1});
    channel_.send(Kind::done, runtime::Ran());
  }

 private:
  void send_input(const std::string& name, const runtime::Product& product, const evaluate::Tokens& tokens) {
    const char* limit = std::getenv("TOGGUF_TEST_INPUTS");
    if (limit != nullptr && limit == std::to_string(inputs_sent_++)) std::raise(SIGKILL);
    const runtime::Input input = {tokens.size() * product.rows_per_token, product.columns,
                                  product.matrices_per_token / product.rows_per_token};
    float* rows = memory_.with_size(input.rows * (input.columns + input.uses) * sizeof(float));
    auto* matrices = reinterpret_cast<int32_t*>(rows + input.rows * input.columns);
    for (const int32_t token : tokens) {
      for (uint64_t row = 0; row < product.rows_per_token; ++row) {
        rows = std::ranges::copy(mock_input(token, row, input.columns), rows).out;
        if (std::isnan(noise_)) rows[-1] = noise_;
      }
      for (int32_t use = 0; use < static_cast<int32_t>(product.matrices_per_token); ++use) {
        *matrices++ = product.routed != 0 ? mock_expert(token, use) : use;
      }
    }
    channel_.send(Kind::input, input, name);
    channel_.receive();
  }

  void send_logits(const evaluate::Tokens& tokens) {
    for (size_t index = 0; index < tokens.size(); ++index) {
      const size_t position = index % batch_.chunk_tokens;
      if (position < runtime::first_scored(batch_.chunk_tokens) || position + 1 == batch_.chunk_tokens) continue;
      std::ranges::copy(mock_logits(tokens[index], noise_),
                        memory_.with_size(ByteTokenizer::kVocabulary * sizeof(float)));
      channel_.send(Kind::logits, runtime::Logits{1});
      channel_.receive();
    }
  }

  runtime::Channel channel_{runtime::kSocketDescriptor};
  runtime::SharedMemory memory_{runtime::kMemoryDescriptor};
  float noise_ = 0;
  std::vector<evaluate::NamedProduct> products_;
  runtime::Batch batch_;
  std::vector<std::string> watched_;
  int inputs_sent_ = 0;
};

// Serves until togguf kills it.
[[maybe_unused]] const bool kIsTheTestProgram = [] {
  if (std::getenv("TOGGUF_TEST_AS_RUNTIME") == nullptr) return true;
  for (MockServer server;;) server.answer_next();
}();

}  // namespace

evaluate::Tokens ByteTokenizer::tokenize(std::string_view text, bool parse_special) {
  evaluate::Tokens tokens;
  while (!text.empty()) {
    const bool is_special = parse_special && text.starts_with("<s>");
    tokens.push_back(is_special ? kStart : static_cast<unsigned char>(text.front()));
    text.remove_prefix(is_special ? 3 : 1);
  }
  return tokens;
}

std::string ByteTokenizer::format(const std::vector<evaluate::ChatMessage>& chat) {
  std::string text;
  for (const evaluate::ChatMessage& message : chat) text += "<s>" + message.role + ":" + message.content;
  return text;
}

// Neighbouring columns are correlated.
std::vector<float> mock_input(int32_t token, uint64_t row, uint64_t columns) {
  std::minstd_rand random(1 + token * 7919 + row * 104729);
  std::vector<float> values(columns);
  float value = 0;
  for (float& place : values) place = value = value / 2 + static_cast<float>(random() % 2001) / 1000 - 1;
  return values;
}

std::vector<float> mock_logits(int32_t token, float noise) {
  std::vector<float> logits = mock_input(token, 0, ByteTokenizer::kVocabulary);
  const std::vector<float> errors = mock_input(token, 1, ByteTokenizer::kVocabulary);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = 3 * logits[i] + noise * errors[i];
  return logits;
}

Path write_mock_model(const Path& path, float noise, const std::string& token_prefix) {
  Metadata metadata;
  metadata.set("general.architecture", "mock");
  metadata.set("general.file_type", uint32_t{0});
  metadata.set("mock.expert_used_count", uint32_t{2});
  metadata.set("mock.noise", noise);
  std::vector<std::string> tokens(ByteTokenizer::kVocabulary);
  for (size_t token = 0; token < tokens.size(); ++token) tokens[token] = token_prefix + std::to_string(token);
  metadata.set("tokenizer.ggml.tokens", tokens);
  std::vector<io::GgufTensor> tensors;
  uint64_t size = 0;
  for (const evaluate::ModelTensorFacts& tensor : mock_tensors()) {
    tensors.push_back({tensor.name, tensor.shape, TensorType::F32, size});
    size += tensors.back().bytes();
  }
  io::File(path, O_WRONLY | O_CREAT | O_TRUNC)
      .write_at(0, io::encode_gguf_header(metadata, tensors) + std::string(size, '\0'));
  return path;
}

std::string random_letters(size_t count, uint32_t seed) {
  std::minstd_rand random(seed);
  std::string text(count, ' ');
  for (char& letter : text) letter = static_cast<char>('A' + random() % 58);
  return text;
}

void MockRuntime::die_after(std::optional<int> inputs) {
  variables_.set("TOGGUF_TEST_INPUTS", inputs ? std::optional(std::to_string(*inputs)) : std::nullopt);
}

}  // namespace togguf::test
