#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/os/file.h"
#include "quant/importance/imatrix_file.h"

// Importance matrices from several shares of a text, added up.
namespace togguf::quant {

struct ImatrixFile {
  explicit ImatrixFile(const Path& path);

  io::File file;
  std::shared_ptr<const io::SourceFile> source;
  ImatrixIndex index;
};
using ImatrixFiles = std::vector<std::unique_ptr<const ImatrixFile>>;

// Refuses a file that is given twice.
ImatrixFiles open_imatrix_files(std::span<const Path> paths);

// What the files hold for one tensor.
struct SummedEntry {
  struct Term {
    const ImatrixFile* file;
    const ImatrixEntry* entry;
  };
  std::string name;
  std::vector<Term> terms;  // at least one, all of one size

  uint64_t size() const { return terms.front().entry->size; }
  const Path& path() const { return terms.front().file->file.path(); }

  // The mean square of each column's inputs. If calibration never saw the matrix, gives ones and returns false.
  bool read_means(uint64_t matrix, std::span<float> columns) const;
};

// In the order in which the names first appear. Refuses files that disagree on an entry's size.
std::vector<SummedEntry> sum_entries(const ImatrixFiles& files);

// For a value in the entry that cannot be a sum of squares or of products.
[[noreturn]] void refuse_entry(const Path& path, std::string_view name, std::string_view what);

}  // namespace togguf::quant
