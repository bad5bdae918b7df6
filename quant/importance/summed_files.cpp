#include "quant/importance/summed_files.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <map>

#include "simd/codes.h"

namespace togguf::quant {
namespace {

// The legacy form counts chunks, which llama-imatrix makes this long by default.
constexpr double kLegacyChunkTokens = 512;

bool read_term_means(const SummedEntry::Term& term, uint64_t matrix, std::span<float> columns) {
  term.file->file.read_at(term.entry->offset + matrix * columns.size_bytes(), std::as_writable_bytes(columns));
  const float count = term.entry->count_of(matrix);
  if (count > 0) {
    simd::divide(columns.data(), columns.size(), count);
  } else {
    std::ranges::fill(columns, 0.0F);
  }
  // Each strip comes here. The bits of what is negative or not finite are above FLT_MAX's, and adding 0 makes -0 into
  // +0.
  uint32_t least = UINT32_MAX;
  uint32_t greatest = 0;
  for (const float column : columns) {
    const auto bits = std::bit_cast<uint32_t>(column + 0.0F);
    least = std::min(least, bits);
    greatest = std::max(greatest, bits);
  }
  const bool all_zero = greatest == 0;
  const bool all_one = least == greatest && std::bit_cast<float>(least) == 1;
  const bool valid = std::isfinite(count) && count >= 0 && greatest <= std::bit_cast<uint32_t>(FLT_MAX);
  if (!valid) refuse_entry(term.file->file.path(), term.entry->name, "a value that is negative or not finite");
  if (all_zero) std::ranges::fill(columns, 1.0F);
  // The legacy form has no count for each expert, and stores ones for those that it never saw.
  return !all_zero && !(all_one && term.file->index.legacy);
}

}  // namespace

ImatrixFile::ImatrixFile(const Path& path)
    : file(io::File::open_to_read(path)), source(io::SourceFile::describe(file)), index(read_imatrix_index(file)) {}

ImatrixFiles open_imatrix_files(std::span<const Path> paths) {
  ImatrixFiles files;
  for (const Path& path : paths) {
    for (const auto& earlier : files) {
      std::error_code not_local;
      if (path == earlier->file.path() || std::filesystem::equivalent(path, earlier->file.path(), not_local)) {
        throw UsageError("the importance matrix {} is given twice", path.string());
      }
    }
    files.push_back(std::make_unique<const ImatrixFile>(path));
  }
  return files;
}

bool SummedEntry::read_means(uint64_t matrix, std::span<float> columns) const {
  if (terms.size() == 1) return read_term_means(terms.front(), matrix, columns);
  std::vector<double> sums(columns.size());
  double total = 0;
  for (const Term& term : terms) {
    if (!read_term_means(term, matrix, columns)) continue;
    const double count = term.entry->count_of(matrix) * (term.file->index.legacy ? kLegacyChunkTokens : 1);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += count * columns[i];
    total += count;
  }
  for (size_t i = 0; i < sums.size(); ++i) columns[i] = total > 0 ? static_cast<float>(sums[i] / total) : 1;
  return total > 0;
}

std::vector<SummedEntry> sum_entries(const ImatrixFiles& files) {
  std::vector<SummedEntry> summed;
  std::map<std::string_view, size_t> by_name;
  for (const auto& file : files) {
    for (const ImatrixEntry& entry : file->index.entries) {
      const auto [found, is_new] = by_name.emplace(entry.name, summed.size());
      SummedEntry& sum = is_new ? summed.emplace_back(SummedEntry{entry.name}) : summed[found->second];
      if (!is_new && sum.terms.back().file == file.get()) {
        throw InputError(file->file.path(), "{} has two entries", entry.name);
      }
      if (!is_new && sum.size() != entry.size) {
        throw InputError(file->file.path(), "{} has {} values here and {} in {}, so the two are for different models",
                         entry.name, entry.size, sum.size(), sum.path().string());
      }
      sum.terms.push_back({file.get(), &entry});
    }
  }
  return summed;
}

void refuse_entry(const Path& path, std::string_view name, std::string_view what) {
  throw InputError(Code{"bad-imatrix-entry"}, path, "the entry for {} holds {}; compute the importance matrix again",
                   name, what);
}

}  // namespace togguf::quant
