#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace togguf {

// A file that has its name, and will not change.
struct FinishedFile {
  std::filesystem::path path;  // or its s3:// URL
  std::string type;            // such as "Q4_K_M"; empty for a list of checksums
  uint64_t bytes = 0;
  std::string sha256;          // of a GGUF, where checksums were asked for
  bool is_earlier = false;     // an earlier run made it, and may have delivered it too
  std::string program_output;  // the last 64 KiB, with DeliveryOptions::keep_program_output
};

// What happens to each file as it is finished, while the conversion goes on.
struct DeliveryOptions {
  // Where s3:// outputs are written before they are uploaded. Default: $TMPDIR, or else /var/tmp.
  std::optional<std::filesystem::path> scratch = {};
  // Run for each file, one at a time and with no shell. "{}" in an argument becomes the file; without any, the file is
  // the last argument. It may move or remove the file. If it fails, so does the conversion.
  std::optional<std::string> program = {};
  std::vector<std::string> program_arguments = {};
  bool keep_program_output = false;  // which otherwise goes to standard error
  // Called after the program, one file at a time, on another thread than the observer's callbacks. It too may remove
  // the file, and an exception from it ends the conversion.
  std::function<void(const FinishedFile& file)> on_file = {};
};

}  // namespace togguf
