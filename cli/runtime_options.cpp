#include "cli/runtime_options.h"

namespace togguf::cli {

void add_text_options(CommandLine& line, TextOptions& text) {
  line.group("Text");
  line.list("--text", "FILE", "Plain text in UTF-8, or chats in a file named *.jsonl", append(text.files));
  line.optional("--chunks", "N", "Use at most N chunks, from the files in turn", store(text.chunks, parse_count));
  line.optional("--chunk-tokens", "N", "The length of a chunk. Default: 512", store(text.chunk_tokens, parse_count));
  line.flag("--parse-special", "In plain text, read <|im_start|> and its like as special tokens", text.parse_special);
}

void add_runtime_choice(CommandLine& line, RuntimeOptions& runtime) {
  line.optional("--runtime", "DIR", "Where llama.cpp is installed with its headers. Default: $TOGGUF_RUNTIME, else any",
                store(runtime.path));
  line.optional("--gpu-layers", "N", "Layers to keep on the GPU; 0 leaves it alone. Default: all if they fit",
                store(runtime.gpu_layers, [](const std::string& text) { return text == "0" ? 0 : parse_count(text); }));
}

void add_runtime_options(CommandLine& line, RuntimeOptions& runtime, std::optional<Path>& work_folder,
                         Resources& resources) {
  line.group("Resources");
  add_runtime_choice(line, runtime);
  line.optional("--work-dir", "DIR", "For large files that are removed afterwards", store(work_folder));
  line.optional("--threads", "N", "Default: every core that the CPU quota allows",
                store(resources.threads, parse_count));
  line.optional("--memory", "SIZE", "Peak memory, with llama.cpp's. Default: half the machine's, or 3/4 of a job's",
                store(resources.memory, parse_memory_size));
}

}  // namespace togguf::cli
