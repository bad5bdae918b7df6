#include "tests/cli/run_togguf.h"

#include <gtest/gtest.h>

#include "cli/commands.h"

namespace togguf::test {

Outcome run_togguf(std::vector<std::string> words, const std::string& program) {
  words.insert(words.begin(), program);
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = cli::run(words);
  return {status, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

}  // namespace togguf::test
