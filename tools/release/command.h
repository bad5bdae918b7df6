#pragma once

#include "tools/release/record.h"

// The commands that remake a release. They name files without their folders, which mean nothing to a reader.
namespace togguf::tools {

inline constexpr std::string_view kTemplateName = "chat_template.jinja";

// Every option that decides the files' bytes, but for the source and the ladder.
std::vector<std::string> option_words(const ReleaseOptions& options);

// One a line, for bash.
std::vector<std::string> remake_commands(const ReleaseRecord& record);

// For bash, on one line.
std::string shell_word(std::string_view text);

}  // namespace togguf::tools
