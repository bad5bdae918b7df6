#pragma once

#include <optional>
#include <vector>

#include "convert/session.h"

namespace togguf::evaluate {

// A llama.cpp that a program can be compiled against.
struct LlamaInstall {
  std::vector<Path> headers;  // folders
  Path libraries;
};

// `folder` is a prefix or its bin/, a Python environment, or a source tree that was built in build/.
std::optional<LlamaInstall> llama_install_in(const Path& folder);

// The togguf-runtime for it, from the user's cache folder or else compiled into there.
Path compiled_runtime(const LlamaInstall& install, const convert::Session& session);

// The environment of the programs that are started.
std::vector<std::string> own_environment();

}  // namespace togguf::evaluate
