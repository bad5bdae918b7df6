#include "cli/hints.h"

#include <algorithm>

namespace togguf::cli {
namespace {

struct Hint {
  std::string_view code;
  std::string_view text;
};

// Sorted by code.
constexpr Hint kHints[] = {
    {"adapter-not-applied", "unless it is merged already, convert it with --base"},
    {"already-quantized", "--allow-requantize does it all the same"},
    {"bad-imatrix-entry", "--exclude-weights leaves that tensor out"},
    {"cannot-map", "try --io direct"},
    {"checkpoint-too-large", "cut it with --layers and --experts, or use --sparse"},
    {"empty-template-file", "to remove the template, use --unset tokenizer.chat_template"},
    {"fit-with-type", "--fit takes neither --type nor --pure"},
    {"imatrix-filters", "--include-weights and --exclude-weights cannot be used together"},
    {"imatrix-unused", "--imatrix needs a --type that quantizes"},
    {"needs-base", "name the model that it adapts with --base DIR"},
    {"needs-checkpoint", "--mmproj, --base and --pre-tokenizer apply to checkpoints"},
    {"needs-imatrix", "make one with llama-imatrix and pass it with --imatrix"},
    {"no-ollama-store", "name Ollama's store with --store"},
    {"no-output-tensor", "--leave-output-tensor has no effect, see --token-embedding-type"},
    {"no-runtime", "name llama.cpp's folder with --runtime"},
    {"no-such-pre-tokenizer", "--pre-tokenizer takes one of these"},
    {"no-vision-tower", "leave out --mmproj"},
    {"not-an-adapter", "--base is only for a PEFT adapter"},
    {"ollama-bos-token", "--set does that"},
    {"ollama-ignores-template", "--chat-template has no effect there"},
    {"out-of-memory", "try a smaller --memory"},
    {"oversized-splits", "raise --split-max-size to hold it"},
    {"pre-tokenizer-assumed", "--pre-tokenizer NAME also names them"},
    {"prediction-layers-optional", "--prediction-layers keeps them"},
    {"runtime-timeout", "--timeout allows more"},
    {"shape-too-narrow", "choose a wider --shape"},
    {"size-with-layers", "give only --size or --layers"},
    {"too-large-to-load", "--load-limit raises that"},
    {"too-many-shards", "raise --shard-size"},
    {"too-small-to-copy", "--allow-requantize lets its quantized tensors shrink"},
    {"too-small-without-imatrix", "--imatrix allows smaller types"},
    {"tool-template-remains", "--unset removes it"},
    {"unfit-weights", "--tensor-type 'NAME=bf16' does that"},
    {"unknown-pre-tokenizer",
     "if one of llama.cpp's pre-tokenizers splits text the same way, name it with --pre-tokenizer NAME"},
    {"unsupported-tower", "leave out --mmproj"},
    {"vision-tower-left-out", "add --mmproj FILE to convert it too"},
    {"wrong-base", "is --base right?"},
};

}  // namespace

std::string with_hint(std::string_view code, std::string_view text) {
  const Hint* hint = std::ranges::find(kHints, code, &Hint::code);
  return hint == std::end(kHints) ? std::string(text) : std::string(text).append("; ").append(hint->text);
}

std::vector<std::string> shown_texts(const Notices& notices) {
  std::vector<std::string> texts;
  for (const Notice& notice : notices) texts.push_back(with_hint(notice.code, notice.text));
  return texts;
}

}  // namespace togguf::cli
