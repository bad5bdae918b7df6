#pragma once

#include <string>
#include <vector>

#include "python/binding/task.h"

namespace togguf::python {

// Reads `words` with that command's own parser, calls the library, and gives the report as JSON.
Task::Work command_work(const std::string& command, std::vector<std::string> words);

}  // namespace togguf::python
