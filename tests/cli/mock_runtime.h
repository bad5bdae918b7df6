#pragma once

#include <string>

#include "tests/support/scratch.h"

namespace togguf::test {

// Writes a stand-in for llama.cpp that answers as llama-server does, but for one fault: "none", "parse", "load",
// "hang", "nan", "flat", "device", "template" or "stop". Returns its folder, in which it adds each process id to the
// file "started".
Path write_mock_runtime(const Scratch& scratch, const std::string& fault);

}  // namespace togguf::test
