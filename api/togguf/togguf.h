#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

// A conversion with the common options, planned first and run later. togguf/convert.h has every option, and the other
// headers the other commands. Every failure is a togguf::Failure (togguf/error.h), which is a std::exception.
namespace togguf {

// Each field is the option of `togguf convert` with the same name. Empty and zero mean the default.
struct ConversionOptions {
  std::filesystem::path source;
  std::filesystem::path output;
  std::vector<std::string> types = {"auto"};
  std::filesystem::path imatrix = {};
  std::vector<std::string> tensor_types = {};  // "REGEX=TYPE"
  std::vector<std::string> set = {};           // "KEY=VALUE"
  uint64_t split_max_size = 0;
  unsigned threads = 0;
  uint64_t memory = 0;
};

struct OutputFile {
  std::filesystem::path path;
  std::string type;
  uint64_t bytes = 0;
};

struct ConversionSummary {
  bool finished = false;  // false if the callback stopped it; the next run goes on from there
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  uint64_t bytes_resumed = 0;
};

class __attribute__((visibility("default"))) Conversion {
 public:
  // Gets the source bytes done and in all, about ten times a second, on the thread that called run().
  // Returns whether to go on.
  using Progress = std::function<bool(uint64_t done, uint64_t total)>;

  // Plans: reads headers, makes every refusal that needs no weights, and writes nothing.
  explicit Conversion(const ConversionOptions& options);
  Conversion(Conversion&&) noexcept;
  Conversion& operator=(Conversion&&) noexcept;
  ~Conversion();

  std::vector<OutputFile> outputs() const;
  // Warnings from planning, and from any run. Like errors, they may quote a file's text unescaped.
  const std::vector<std::string>& notices() const;

  ConversionSummary run(const Progress& progress = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace togguf
