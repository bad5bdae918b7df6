#pragma once

#include "cli/command_line.h"
#include "togguf/calibrate.h"
#include "togguf/convert.h"
#include "togguf/ollama.h"
#include "togguf/release.h"
#include "togguf/score.h"
#include "togguf/verify.h"

// The commands that the Python package offers too, so that an option is read the same way in both. Each declares its
// options and parses them, and prints nothing but the help.
namespace togguf::cli {

ConvertOptions parse_convert(CommandLine& line, bool& json);
ReleaseOptions parse_release(CommandLine& line, bool& json);
CreateOptions parse_create(CommandLine& line, bool& json);
VerifyOptions parse_verify(CommandLine& line, bool& json);
CalibrateOptions parse_calibrate(CommandLine& line, bool& json);
ScoreOptions parse_score(CommandLine& line, bool& json);

}  // namespace togguf::cli
