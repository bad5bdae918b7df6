#include "io/checkpoint/unwritten.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

namespace togguf::io {
namespace {

constexpr uint64_t kZeroSampleBytes = 512;

// Of one file, in its order.
using Matrices = std::vector<const StoredTensor*>;

// A file system that compresses makes a hole of any zeros, so one among a vocabulary's later rows does not count.
const StoredTensor* matrix_with_hole(const File& file, const Matrices& matrices) {
  constexpr int64_t kStatBlockBytes = 512;
  struct stat status = {};
  // Seeking for a hole that is not there walks the whole file's map.
  if (fstat(file.descriptor(), &status) != 0 || status.st_blocks * kStatBlockBytes >= status.st_size) return nullptr;
  uint64_t hole = 0;
  for (const StoredTensor* matrix : matrices) {
    const ByteRange& bytes = matrix->bytes;
    if (hole < bytes.offset) {
      const off_t found = lseek(file.descriptor(), static_cast<off_t>(bytes.offset), SEEK_HOLE);
      if (found < 0) return nullptr;
      hole = found;
    }
    const bool is_excused = may_hold_zero_rows(matrix->name) && hole > bytes.offset + bytes.size / 4 * 3;
    if (hole < bytes.end() && !is_excused) return matrix;
  }
  return nullptr;
}

// The end alone would not do, because of padding.
bool ends_in_zeros(const File& file, const ByteRange& matrix) {
  const auto is_zero_at = [&](uint64_t offset) {
    return file.read_at(offset, kZeroSampleBytes).find_first_not_of('\0') == std::string::npos;
  };
  return is_zero_at(matrix.end() - kZeroSampleBytes) && is_zero_at(matrix.offset + matrix.size / 2);
}

// Zero points and group indices may well be zero.
bool is_weight_matrix(const StoredTensor& tensor) {
  return tensor.shape.size() >= 2 && tensor.bytes.size >= 2 * kZeroSampleBytes &&
         tensor.name.find("zero") == std::string::npos;
}

}  // namespace

bool may_hold_zero_rows(std::string_view tensor_name) {
  constexpr std::string_view kParts[] = {"embed", "embd", "lm_head", "wte"};
  return tensor_name == "output.weight" || tensor_name == "head.weight" ||
         std::ranges::any_of(kParts,
                             [&](std::string_view part) { return tensor_name.find(part) != std::string_view::npos; });
}

void notice_unwritten_parts(const std::vector<StoredTensor>& tensors, Notices& notices) {
  std::map<const SourceFile*, Matrices> by_file;
  for (const StoredTensor& tensor : tensors) {
    // From a server this would take two requests a shard, and the conversion itself notices long runs of zeros.
    if (is_weight_matrix(tensor) && !tensor.bytes.file->blob) by_file[tensor.bytes.file.get()].push_back(&tensor);
  }
  std::vector<std::string> findings;
  for (auto& [source, matrices] : by_file) {
    std::ranges::sort(matrices, {}, [](const StoredTensor* matrix) { return matrix->bytes.offset; });
    const File file = File::open_to_read(source->path);
    if (file.descriptor() < 0) continue;  // another part's
    if (const StoredTensor* matrix = matrix_with_hole(file, matrices)) {
      findings.push_back(fmt::format("{} has a hole that reads as zeros, in {}", source->path.string(), matrix->name));
    } else if (ends_in_zeros(file, matrices.back()->bytes)) {
      findings.push_back(fmt::format("{} ends in zeros, in {}", source->path.string(), matrices.back()->name));
    }
  }
  std::ranges::sort(findings);
  constexpr size_t kNamed = 5;
  for (size_t i = 0; i < std::min(findings.size(), kNamed); ++i) {
    notices.push_back(
        {"zeros-in-shard", findings[i] + ", as an unfinished download does; check it against its SHA-256"});
  }
  if (findings.size() > kNamed) {
    notices.push_back(
        {"zeros-in-shard", fmt::format("{} more shards have holes or end in zeros", findings.size() - kNamed)});
  }
}

}  // namespace togguf::io
