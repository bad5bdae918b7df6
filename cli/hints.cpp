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
    {"adapter-alone", "for one merged model, run `togguf convert BASE --lora ADAPTER`"},
    {"adapter-not-applied", "unless it is merged already, --lora with the same folder merges it"},
    {"already-quantized", "--allow-requantize does it all the same"},
    {"arguments-without-program", "--on-file-arg needs --on-file"},
    {"audio-tower-not-asked-for", "add --mmproj FILE to convert it too"},
    {"bad-imatrix-entry", "--exclude-weights leaves that tensor out"},
    {"bad-scratch", "name another folder with --scratch"},
    {"cannot-map", "try --io direct"},
    {"checkpoint-too-large", "cut it with --layers and --experts, or use --sparse"},
    {"chunk-over-memory", "a smaller --chunk-tokens needs less"},
    {"edit-of-blob", "write an edited copy with -o FILE"},
    {"empty-store", "--store needs a folder"},
    {"empty-template-file", "to remove the template, use --unset tokenizer.chat_template"},
    {"filter-without-imatrix", "--include-weights or --exclude-weights needs --imatrix"},
    {"fit-with-type", "--fit does not go with --pure, nor with create's --type"},
    {"idle-parts", "lower --split-max-size"},
    {"imatrix-filters", "--include-weights and --exclude-weights cannot be used together"},
    {"imatrix-spans-differ", "calibrate each with the same --span, or pass --no-feedback"},
    {"imatrix-unused", "--imatrix needs a --type that quantizes"},
    {"interrupted-resumable", "the same command again goes on from here"},
    {"keep-split-needs-gguf", "--keep-split needs a GGUF as the input"},
    {"lora-unchecked", "to be sure, merge it with --lora"},
    {"merge-into-adapter", "name the base model as the source, and each adapter with --lora"},
    {"needless-pre-tokenizer", "leave out --pre-tokenizer"},
    {"needs-base",
     "name the model that it adapts with --base DIR, or merge it with `togguf convert BASE --lora ADAPTER`"},
    {"needs-checkpoint", "--mmproj, --lora, --base and --pre-tokenizer apply to checkpoints"},
    {"needs-imatrix", "make one with `togguf calibrate` and pass it with --imatrix"},
    {"needs-merge", "merge it instead: `togguf convert BASE --lora ADAPTER`"},
    {"needs-output", "name the output with -o OUT"},
    {"needs-text", "name it with --text FILE"},
    {"no-llama-cpp", "--runtime DIR names another"},
    {"no-ollama-store", "name Ollama's store with --store"},
    {"no-output-tensor", "--leave-output-tensor has no effect, see --token-embedding-type"},
    {"no-runtime", "name llama.cpp's folder with --runtime"},
    {"no-such-pre-tokenizer", "--pre-tokenizer takes one of these"},
    {"no-vision-tower", "leave out --mmproj"},
    {"not-an-adapter", "--base is only for a PEFT adapter"},
    {"ollama-bos-token", "--set does that"},
    {"ollama-ignores-template", "--chat-template has no effect there"},
    {"ollama-version-unknown", "--ollama-version names the release"},
    {"on-file-failed", "the same command again keeps the file, and runs the program again"},
    {"other-ollama-store", "name that with --store if it is the server that you use"},
    {"out-of-memory", "try a smaller --memory"},
    {"output-on-hub", "write local files, and add --on-file hf --on-file-arg upload --on-file-arg ORG/NAME"},
    {"oversized-splits", "raise --split-max-size to hold it"},
    {"part-without-splits", "--part needs --split-max-size or --split-max-tensors"},
    {"plan-with-fit", "save the fit with --save-recipe, and give each part --tensor-type-file"},
    {"pre-tokenizer-assumed", "--pre-tokenizer NAME also names them"},
    {"prediction-layers-optional", "--prediction-layers keeps them"},
    {"release-of-adapter", "name its base, and pass it as --lora"},
    {"release-without-text", "--text FILE does both"},
    {"recipe-without-fit", "--save-recipe needs --fit"},
    {"runtime-and-none", "--runtime and --no-runtime exclude each other"},
    {"ring-refused", "try --io sync"},
    {"runtime-timeout", "--timeout allows more"},
    {"shape-too-narrow", "choose a wider --shape"},
    {"shards-needed", "--dry-run lists each part's shards"},
    {"short-text", "give more --text or a smaller --chunk-tokens"},
    {"size-with-layers", "give only --size or --layers"},
    {"statistics-over-size", "lower --span"},
    {"too-large-to-load", "--load-limit raises that"},
    {"too-many-shards", "raise --shard-size"},
    {"too-small-to-copy", "--allow-requantize lets its quantized tensors shrink"},
    {"too-small-without-imatrix", "--imatrix allows smaller types"},
    {"tool-template-remains", "--unset removes it"},
    {"type-without-mmproj", "--mmproj-type needs --mmproj"},
    {"unfit-llama-cpp", "--runtime DIR names another"},
    {"unfit-weights", "--tensor-type 'NAME=bf16' does that"},
    {"unknown-chat-template", "render the chats to plain text, and add --parse-special"},
    {"unknown-family",
     "run llama.cpp's `convert_hf_to_gguf.py DIR --outtype bf16 --outfile bf16.gguf`, then "
     "`togguf convert bf16.gguf -o OUT.gguf --type q4_k_m`"},
    {"unknown-pre-tokenizer",
     "if one of llama.cpp's pre-tokenizers splits text the same way, name it with --pre-tokenizer NAME"},
    {"unknown-type", "--type takes one of these"},
    {"unmerged-adapter", "--lora then merges it into the base model"},
    {"unsupported-tower", "leave out --mmproj"},
    {"vision-tower-left-out", "add --mmproj FILE to convert it too"},
    {"wrong-base", "is that the model that the adapter was trained on?"},
    {"wrong-plan", "make it with --save-plan and the same options"},
};

}  // namespace

std::string with_hint(std::string_view code, std::string_view text) {
  const Hint* hint = std::ranges::find(kHints, code, &Hint::code);
  return hint == std::end(kHints) ? std::string(text) : std::string(text).append("; ").append(hint->text);
}

void add_hints(Notices& notices) {
  for (Notice& notice : notices) notice.text = with_hint(notice.code, notice.text);
}

}  // namespace togguf::cli
