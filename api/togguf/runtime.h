#pragma once

#include "togguf/options.h"
#include "togguf/run.h"

// What calibrating and scoring share. Both run a model through llama.cpp, in a program of its own.
namespace togguf {

struct RuntimeOptions {
  // A folder in which llama.cpp is installed with its headers, or a togguf-runtime program. Default: $TOGGUF_RUNTIME,
  // then the program that was built with togguf, then any installed llama.cpp.
  std::optional<std::filesystem::path> path = {};
  std::optional<uint32_t> gpu_layers = {};  // default: all if they fit; 0 leaves the GPU alone
};

struct TextOptions {
  std::vector<std::filesystem::path> files = {};  // plain text, or chats in a file named *.jsonl
  uint32_t chunk_tokens = 512;
  std::optional<uint32_t> chunks = {};  // at most this many, taken from the files in turn
  bool parse_special = false;           // in plain text, read "<|im_start|>" and its like as special tokens
};

struct RuntimeFacts {
  std::filesystem::path program;
  std::vector<std::string> gpus;
};

// Compiles the program if it must, and starts it once. Without a llama.cpp, the Failure's code is "no-llama-cpp".
TOGGUF_API RuntimeFacts find_runtime(const RuntimeOptions& options = {}, const Observer& observer = {});

}  // namespace togguf
