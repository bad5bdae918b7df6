#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace togguf::io {

enum class ProgramOutput {
  shown,     // both streams go to this process's standard error
  answer,    // standard output is kept, and more than the limit is a failure
  last_part  // of both streams, up to the limit
};

struct ProgramCall {
  std::vector<std::string> arguments = {};    // the first is the program, which is looked for on PATH
  std::vector<std::string> environment = {};  // NAME=VALUE, over this process's own
  ProgramOutput output = ProgramOutput::shown;
  size_t output_limit = 64 << 10;
  // Called while it runs. If this throws, the program gets SIGTERM, and SIGKILL two seconds later.
  std::function<void()> check_stop = {};
};

struct ProgramOutcome {
  std::string failure;  // "exited with 1", "died of signal 6 (Aborted)", or empty
  std::string output;
};

// Runs another program to its end, with no shell and nothing on its standard input. Throws if it cannot start.
ProgramOutcome run_program(const ProgramCall& call);

// Refuses a program that run_program() would not find.
void require_program(const std::string& program);

}  // namespace togguf::io
