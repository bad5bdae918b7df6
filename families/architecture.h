#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/metadata.h"
#include "quant/recipe/mix_exceptions.h"

// What togguf knows of a GGUF architecture, wherever the file came from. Every default suits an architecture about
// which nothing is known.
namespace togguf::families {

// The llama.cpp build whose loaders, graphs and mixes togguf follows.
inline constexpr uint32_t kTargetBuild = 12651;
// The oldest that is tested.
inline constexpr uint32_t kOldestBuild = 9222;

using NameList = std::vector<std::string_view>;

// A layer needs one of some tensors: always, or only if it has `given`.
struct TensorRule {
  std::string_view given;
  NameList one_of;
};

// What `verify` asks of a file, by names without ".weight". With none for the layers, it leaves that to a runtime.
struct RequiredTensors {
  NameList model = {"output_norm"};  // beside token_embd
  NameList layer;
  std::vector<TensorRule> layer_rules;
  // The blocks are of the usual kinds, so that verify/file/tensor_rules.cpp holds for them, and their shapes follow
  // from the usual keys. The other flags refine this one.
  bool usual_blocks = true;
  bool gated_feed_forward = true;  // in every layer, with the gate as a tensor of its own
  bool own_keys_and_values = true;
  bool gated_query = false;  // attn_q has a second half, which gates the attention's output
};

struct TowerJob;
// States a projector's metadata and tensors, and takes or drops each tensor of the tower.
using ConvertTower = void(const TowerJob& job);

struct Towers {
  ConvertTower* vision = nullptr;
  ConvertTower* audio = nullptr;  // runs after the other, and adds to the same projector
  // Modules or single tensors, at the top of a checkpoint or under "model", beside the usual ones in projector.cpp.
  NameList vision_modules;
  NameList audio_modules;
};

// llama.cpp has several names for some sets of splitting rules.
struct RulesName {
  std::string_view usual;
  std::string_view own;
};

struct TokenizerQuirks {
  std::vector<RulesName> rules_names;
  std::string_view tiktoken_rules;  // of a tiktoken.model, which states none
  bool gpt2_rules_are_own = false;  // so that a missing tokenizer.json is no reason for a notice
  bool keeps_merges = false;        // llama.cpp runs its SentencePiece vocabulary by merges, not scores
  bool like_bert = false;           // texts are framed at both ends, and tokens have types
  // These stand in where the tokenizer's files have none.
  std::string_view bos;
  std::string_view end_of_turn;
  std::string_view chat_template;
  bool chats_by_code = false;  // the releases format chats with a program, so a missing template gets a notice
};

struct LoraLimits {
  // How the names of a layer's or the model's tensors begin where llama.cpp's graph cannot apply an adapter.
  NameList out_of_reach;
};

struct PruningRule {
  bool periodic = false;    // the graph tells a layer's kind from its number, and no key says so
  NameList leading_counts;  // keys that count the first layers, beside the usual ones in prune.cpp
};

enum class OllamaEngine { llama_cpp, own };
enum class OllamaProjector { untried, runs, fails };

// Both without the architecture before them.
struct OllamaKey {
  std::string_view usual;
  std::string_view ollamas;
};

inline constexpr std::string_view kOllamaFails = "does not run this family";
inline constexpr std::string_view kOllamaYarnDiffers =
    "scales this family's attention under YaRN otherwise than llama.cpp";

inline bool uses_yarn(const Metadata& metadata) {
  return metadata.text(metadata.architecture() + ".rope.scaling.type") == "yarn";
}

// What Ollama 0.24 does, as scripts/compare-ollama finds it.
struct OllamaStatus {
  OllamaEngine engine = OllamaEngine::llama_cpp;  // a projector sends any model to Ollama's copy of llama.cpp
  OllamaProjector projector = OllamaProjector::untried;
  // What goes wrong on that engine, worded to follow "Ollama", and for which files if not for all.
  std::string_view problem;
  bool (*has_problem)(const Metadata& metadata) = nullptr;
  // What `create` changes for it, none of which changes llama.cpp's results.
  std::vector<OllamaKey> other_keys;
  void (*adapt)(Metadata& metadata) = nullptr;
  bool drops_prediction_layers = false;
};

struct Architecture {
  std::string_view name;
  uint32_t oldest_build = kTargetBuild;  // of llama.cpp that is known to run what togguf writes
  bool oldest_lacks_prediction = false;  // a file with prediction layers needs the target build
  RequiredTensors tensors;
  bool has_logits = true;
  Towers towers;
  TokenizerQuirks tokenizer;
  std::optional<LoraLimits> lora;  // none until the graph has been read for them, and until then adapters get a notice
  // Matrices, such as "attn_output", whose tensor of scales llama.cpp's graph ignores. scripts/check-models finds them.
  NameList ignores_scales;
  PruningRule pruning;
  quant::MixExceptions mix;
  OllamaStatus ollama;
};

// In order of their names.
const std::vector<Architecture>& all_architectures();

// For an architecture without a record, one with no name and every default.
const Architecture& architecture_named(std::string_view name);
const Architecture& architecture_of(const Metadata& metadata);

// "ARCHITECTURE.key" of a file; of a list, the first item. 0 unless it is a number that a u32 holds.
uint64_t count_or_zero(const Metadata& metadata, std::string_view key);

}  // namespace togguf::families
