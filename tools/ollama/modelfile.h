#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"

namespace togguf::tools {

inline constexpr uint64_t kMaxModelfileBytes = uint64_t{16} << 20;

// Ollama's recipe for a model. Paths are as they were written.
struct Modelfile {
  struct Message {
    std::string role;
    std::string content;
  };

  Path path;                      // empty if a source was named in place of a Modelfile
  std::vector<std::string> from;  // at least one
  std::optional<std::string> adapter;
  std::optional<std::string> draft;
  std::optional<std::string> chat_template;
  std::optional<std::string> system;
  std::optional<std::string> renderer;
  std::optional<std::string> parser;
  std::optional<std::string> required_version;
  std::vector<std::string> licenses;
  std::vector<Message> messages;
  std::map<std::string, std::variant<bool, int64_t, double>> parameters;
  std::vector<std::string> stops;
  Notices notices;

  // Names the file, if there is one.
  Error error(std::string_view problem) const;
  // Relative to the Modelfile's folder, with ~ and ~user expanded.
  Path resolve(const std::string& written) const;
};

// Any bytes give a Modelfile or an InputError. Lines end with "\n".
Modelfile parse_modelfile(std::string_view text, const Path& origin);
Modelfile read_modelfile(const Path& path);

}  // namespace togguf::tools
