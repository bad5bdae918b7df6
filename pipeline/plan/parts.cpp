#include "pipeline/plan/parts.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>
#include <variant>

#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"

namespace togguf::pipeline {
namespace {

// A piece that takes half of the weights in its span, as gate does beside up, is charged half of the bytes.
uint64_t source_bytes_of(const View& view) {
  uint64_t bytes = 0;
  std::set<std::pair<const io::SourceFile*, uint64_t>> factors;  // which merged experts may share
  for (const Piece& piece : view.pieces()) {
    if (piece.size() == 0) continue;
    const SourceSpan span = {piece.offset, piece.source_index(piece.size() - 1) + 1};
    const double taken = std::min(1.0, static_cast<double>(piece.size()) / static_cast<double>(span.end - span.first));
    for (const io::ByteRange& range : source_ranges(*piece.source, span)) {
      const bool is_factor =
          std::holds_alternative<MergedEncoding>(piece.source->encoding) && range.file != piece.source->bytes.file;
      if (is_factor && !factors.emplace(range.file.get(), range.offset).second) continue;
      bytes += static_cast<uint64_t>(taken * static_cast<double>(range.size));
    }
  }
  return bytes;
}

uint64_t work_of(const Share& share) { return share.bytes_read + share.bytes_written; }

class Dealer {
 public:
  explicit Dealer(const Plan& plan) : files_(plan.files), bytes_before_(1) {
    for (const PlannedTensor& tensor : plan.tensors) {
      bytes_before_.push_back(bytes_before_.back() + source_bytes_of(tensor.view));
    }
  }

  // A ladder's files that hold the same tensors are read for once.
  Share share_of(std::vector<size_t> files) const {
    Share share;
    std::ranges::sort(files, {}, [&](size_t file) { return files_[file].first_tensor; });
    size_t covered = 0;
    for (const size_t index : files) {
      const size_t first = std::max(covered, files_[index].first_tensor);
      covered = std::max(covered, files_[index].end_tensor);
      share.bytes_read += bytes_before_[covered] - bytes_before_[first];
      share.bytes_written += files_[index].size;
    }
    std::ranges::sort(files);
    share.files = std::move(files);
    return share;
  }

  // Takes files in the order of their tensors, each part until it is full, which keeps a ladder's reads together.
  std::vector<Share> in_order(size_t count) const {
    std::vector<size_t> order = all_files();
    std::ranges::stable_sort(order, {}, [&](size_t file) {
      return bytes_before_[files_[file].first_tensor] + bytes_before_[files_[file].end_tensor];
    });
    uint64_t too_little = 0;
    uint64_t enough = work_of(share_of(order));
    while (enough - too_little > enough / 1000 + 1) {
      const uint64_t middle = std::midpoint(too_little, enough);
      (fill_in_order(order, middle).size() <= count ? enough : too_little) = middle;
    }
    std::vector<Share> shares = fill_in_order(order, enough);
    shares.resize(count);
    return shares;
  }

  // Moves or swaps files between the busiest part and another, for as long as that helps.
  void even_out(std::vector<Share>& shares) const {
    constexpr size_t kFilesThatEvenOutAlone = 32;
    for (bool improved = true; improved;) {
      Share& busiest = *std::ranges::max_element(shares, {}, work_of);
      if (busiest.files.size() > kFilesThatEvenOutAlone) return;
      improved = std::ranges::any_of(shares, [&](Share& other) { return &other != &busiest && trade(busiest, other); });
    }
  }

 private:
  std::vector<size_t> all_files() const {
    std::vector<size_t> files(files_.size());
    std::iota(files.begin(), files.end(), 0);
    return files;
  }

  Share exchanged(const Share& share, std::optional<size_t> out, std::optional<size_t> in) const {
    std::vector<size_t> files = share.files;
    if (out) std::erase(files, *out);
    if (in) files.push_back(*in);
    return share_of(std::move(files));
  }

  std::vector<Share> fill_in_order(const std::vector<size_t>& order, uint64_t limit) const {
    std::vector<Share> shares(1);
    for (const size_t file : order) {
      Share grown = exchanged(shares.back(), std::nullopt, file);
      if (work_of(grown) <= limit || shares.back().files.empty()) {
        shares.back() = std::move(grown);
      } else {
        shares.push_back(share_of({file}));
      }
    }
    return shares;
  }

  bool trade(Share& busiest, Share& other) const {
    std::vector<std::optional<size_t>> returns(other.files.begin(), other.files.end());
    returns.insert(returns.begin(), std::nullopt);
    for (const std::optional<size_t> taken : returns) {
      for (const size_t given : busiest.files) {
        Share relieved = exchanged(busiest, given, taken);
        Share burdened = exchanged(other, taken, given);
        // Gains under half a percent are not worth scattering the reads.
        if (std::max(work_of(relieved), work_of(burdened)) >= work_of(busiest) - work_of(busiest) / 200) continue;
        busiest = std::move(relieved);
        other = std::move(burdened);
        return true;
      }
    }
    return false;
  }

  const std::vector<PlannedFile>& files_;
  std::vector<uint64_t> bytes_before_;  // of the source, before each tensor
};

}  // namespace

std::vector<Share> deal_files(const Plan& plan, size_t count) {
  const Dealer dealer(plan);
  std::vector<Share> shares = dealer.in_order(count);
  dealer.even_out(shares);
  return shares;
}

std::vector<Path> shards_of(const Plan& plan, std::span<const size_t> files) {
  std::set<size_t> tensors;
  for (const size_t file : files) {
    for (size_t index = plan.files[file].first_tensor; index < plan.files[file].end_tensor; ++index)
      tensors.insert(index);
  }
  std::set<const io::SourceFile*> inputs;
  for (const size_t index : tensors) {
    for (const Piece& piece : plan.tensors[index].view.pieces()) {
      if (piece.size() == 0) continue;
      const SourceSpan span = {piece.offset, piece.source_index(piece.size() - 1) + 1};
      for (const io::ByteRange& range : source_ranges(*piece.source, span)) inputs.insert(range.file.get());
    }
  }
  std::set<Path> paths;
  for (const io::SourceFile* input : inputs) paths.insert(input->path);
  return {paths.begin(), paths.end()};
}

}  // namespace togguf::pipeline
