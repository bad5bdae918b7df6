#pragma once

#include <string>
#include <vector>

namespace togguf::test {

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs `togguf WORDS...` within this process. `program` is the name that it is started by.
Outcome run_togguf(std::vector<std::string> words, const std::string& program = "togguf");

}  // namespace togguf::test
