#pragma once

#include <functional>
#include <memory>
#include <span>

#include "convert/session.h"
#include "evaluate/text/tokenizer.h"
#include "runtime/protocol.h"
#include "togguf/runtime.h"

namespace togguf::evaluate {

struct NamedProduct {
  std::string name;  // of the weights
  runtime::Product product;
};

struct Rehearsal {
  std::vector<NamedProduct> products;  // in the order in which a batch meets them
  runtime::Rehearsed memory;
};

// What one tensor is multiplied with in one batch.
struct Activations {
  const float* rows = nullptr;
  size_t count = 0;
  size_t columns = 0;
  std::span<const int32_t> matrices;  // that each row goes to: the same number for every row
};

// What they are given lasts only for the call.
struct BatchEvents {
  std::function<void(const std::string& tensor, const Activations& activations)> on_input = {};
  std::function<void(std::span<const float> logits)> on_logits = {};  // of several tokens
  std::function<void(double share)> on_progress = {};
};

// A running togguf-runtime, with at most one model. See runtime/protocol.h. The session must outlive it.
class Runner : public Tokenizer {
 public:
  Runner(const Path& program, const convert::Session& session);
  ~Runner() override;

  const RuntimeFacts& facts() const { return facts_; }
  // Tells one llama.cpp from another.
  const std::string& build() const { return build_; }
  uint64_t free_gpu_bytes() const { return free_gpu_bytes_; }

  // Errors name `subject`, which may be the checkpoint that `gguf` came from.
  void load(const Path& gguf, const Path& subject, const runtime::Load& options);
  const runtime::Loaded& loaded() const { return loaded_; }

  std::optional<int32_t> first_token() const override;
  Tokens tokenize(std::string_view text, bool parse_special) override;
  std::string format(const std::vector<ChatMessage>& chat) override;

  Rehearsal rehearse(const runtime::Batch& batch);
  // Returns how many chunks a batch may have, which can be fewer than were asked for.
  uint64_t prepare(const runtime::Batch& batch, const std::vector<std::string>& watched_tensors);
  void run(std::span<const int32_t> tokens, const BatchEvents& events);
  // As of the last batch.
  uint64_t peak_bytes() const { return peak_bytes_; }

 private:
  struct Connection;
  using EventHandler = std::function<void(const runtime::Message&)>;

  // Returns the answer. `action` completes "llama.cpp cannot ...".
  template <typename Fields>
  runtime::Message ask(std::string_view action, runtime::Kind kind, const Fields& fields, std::string_view tail,
                       const EventHandler& on_event = {});

  pipeline::StreamOptions stream_;
  std::unique_ptr<Connection> connection_;
  Path subject_;
  RuntimeFacts facts_;
  std::string build_;
  uint64_t free_gpu_bytes_ = 0;
  runtime::Loaded loaded_;
  uint64_t peak_bytes_ = 0;
};

}  // namespace togguf::evaluate
