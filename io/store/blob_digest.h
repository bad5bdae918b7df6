#pragma once

#include <functional>
#include <optional>
#include <string>

#include "io/os/input_log.h"

namespace togguf::io {

// The hash that names a blob of a Hugging Face cache or an Ollama store, if `path` is or links to one: a SHA-256, or
// the 40 digits of Git's SHA-1.
std::optional<std::string> digest_in_name(const Path& path);

// Reads the whole file. `between_reads` may throw to stop.
bool has_digest(const Path& path, const std::string& digest, const std::function<void()>& between_reads = [] {});

Notice changed_blob_notice(const Path& path);

// Checks the blobs that are quick to read, such as a config or a tokenizer. People edit those, so this refuses none.
void notice_changed_small_blobs(const InputLog& inputs, Notices& notices);

}  // namespace togguf::io
