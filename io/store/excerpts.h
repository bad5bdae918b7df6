#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace togguf::io {

// All that planning reads of a local source's weight files: headers, small tensors and samples. Recorded on one node,
// they stand in for the files on another. Thread-safe.
class Excerpts {
 public:
  static constexpr std::string_view kStart = "togguf plan ";

  // To record. `source` is a checkpoint's folder or a GGUF.
  explicit Excerpts(const Path& source);
  // To replay what encode() gave.
  Excerpts(const Path& source, const Path& saved);

  std::string encode() const;
  // Why the file on this node is not the recorded one, or nothing if it is, or if none was recorded.
  std::optional<std::string> mismatch(const Path& file) const;
  bool has(const Path& file) const { return recorded(file) != nullptr; }

  // While it lives, its thread's reads go through the excerpts, which may be null.
  class Use {
   public:
    explicit Use(Excerpts* excerpts);
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    Excerpts* outer_;
  };
  static Excerpts* in_use();

  // These are for File, and do nothing unless excerpts are in use.
  // The recorded size, if this node lacks the file.
  static std::optional<uint64_t> stand_in_size(const Path& file);
  // False if the file itself must be read. Throws if there is none.
  static bool replay(const Path& file, uint64_t offset, std::span<std::byte> bytes);
  static void record(const Path& file, uint64_t offset, std::span<const std::byte> bytes);

 private:
  struct WeightFile {
    uint64_t size = 0;
    std::map<std::pair<uint64_t, uint64_t>, std::string> reads;  // by offset and size
  };

  // Within the source's folder. Empty for any but its weight files.
  std::string name_of(const Path& file) const;
  const WeightFile* recorded(const Path& file) const;

  Path source_;
  Path saved_;  // empty while recording
  bool is_folder_;
  mutable std::mutex recording_;
  uint64_t recorded_bytes_ = 0;
  std::map<std::string, WeightFile> files_;
};

}  // namespace togguf::io
