#pragma once

#include <span>
#include <string>

#include "verify/report.h"

namespace togguf::verify {

// One page that needs no other file and runs no script.
std::string html_report(std::span<const FileReport> reports);

}  // namespace togguf::verify
