#include "quant/importance/moments.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "quant/importance/moments_layout.h"
#include "simd/floats.h"

namespace togguf::quant {
namespace {

constexpr uint64_t kCorrelationBytes = 2;
// Few enough to cost little memory, and enough to make few requests of a server.
constexpr uint64_t kTriangleRowsAtOnce = 4 * kUnit;

template <typename T>
uint64_t chain_hash(uint64_t seed, std::span<const T> values) {
  return XXH3_64bits_withSeed(values.data(), values.size_bytes(), seed);
}

}  // namespace

Moments::Moments(std::vector<SummedEntry::Term> terms, uint64_t columns, uint64_t matrices, Input input)
    : terms_(std::move(terms)),
      columns_(columns),
      matrices_(matrices),
      span_(terms_.front().file->index.span),
      input_(input) {
  for (const auto& [file, entry] : terms_) {
    if (std::min<uint64_t>(file->index.span, columns) != widest_span()) {
      throw InputError(Code{"imatrix-spans-differ"}, file->file.path(),
                       "its second moments span {} columns and those of {} span {}, so they do not add up",
                       file->index.span, terms_.front().file->file.path().string(), span_);
    }
    const StoredCorrelations& stored = entry->correlations.value();
    if (stored.count != correlation_count(columns, span_) || entry->size % columns != 0 ||
        (stored.matrices != 0 && stored.matrices != entry->size / columns)) {
      throw InputError(file->file.path(), "the second moments of {} do not fit rows of {} weights", entry->name,
                       columns);
    }
    has_own_factors_ |= holds(*entry, 0);
  }
  digests_ = std::vector<LazyDigest>(1 + (has_own_factors_ ? matrices : 0));
}

bool Moments::holds(const ImatrixEntry& entry, Choice choice) const {
  return !choice || (matrices_ > 1 && entry.correlations.value().matrices == matrices_ &&
                     (entry.counts.size() == 1 || entry.counts.size() == matrices_));
}

uint64_t Moments::offset_of(const ImatrixEntry& entry, Choice choice) const {
  const StoredCorrelations& stored = entry.correlations.value();
  return choice ? stored.own_offset + *choice * stored.count * kCorrelationBytes : stored.pooled_offset;
}

double Moments::tokens(Choice choice) const {
  double total = 0;
  for (const auto& [file, entry] : terms_) {
    if (!holds(*entry, choice)) continue;
    total += choice ? entry->count_of(*choice) : std::accumulate(entry->counts.begin(), entry->counts.end(), 0.0);
  }
  return total;
}

Moments::Choice Moments::choice_for(uint64_t matrix) const {
  return has_own_factors_ && tokens(matrix) > 0 ? Choice(matrix) : std::nullopt;
}

float Moments::floor(Choice choice) const {
  return importance_floor(input_, static_cast<double>(widest_span()), tokens(choice));
}

std::vector<double> Moments::read_sums(const SummedEntry::Term& term, Choice choice) const {
  std::vector<float> stored(choice ? columns_ : term.entry->size);
  term.file->file.read_at(term.entry->offset + choice.value_or(0) * columns_ * sizeof(float),
                          std::as_writable_bytes(std::span(stored)));
  if (!std::ranges::all_of(stored, [](float sum) { return std::isfinite(sum) && sum >= 0; })) {
    refuse_entry(term.file->file.path(), term.entry->name, "a value that is negative or not finite");
  }
  std::vector<double> sums(columns_);
  for (size_t first = 0; first < stored.size(); first += columns_) {
    for (size_t i = 0; i < columns_; ++i) sums[i] += stored[first + i];
  }
  return sums;
}

// Second moments add up, so each file's correlations count by its share of both columns' sums.
Moments::Blend Moments::blend_files(Choice choice) const {
  Blend result;
  std::vector<std::vector<double>> sums;
  std::vector<double> totals(columns_);
  for (const SummedEntry::Term& term : terms_) {
    if (!holds(*term.entry, choice)) continue;
    result.addends.push_back({&term.file->file, offset_of(*term.entry, choice), std::vector<float>(columns_)});
    std::ranges::transform(totals, sums.emplace_back(read_sums(term, choice)), totals.begin(), std::plus());
  }
  const double greatest = std::ranges::max(totals);
  result.importance.resize(columns_);
  for (size_t i = 0; i < columns_; ++i) {
    if (totals[i] == 0) continue;
    result.importance[i] = static_cast<float>(totals[i] / greatest);
    for (size_t t = 0; t < sums.size(); ++t) {
      result.addends[t].gains[i] = static_cast<float>(std::sqrt(sums[t][i] / totals[i]));
    }
  }
  return result;
}

const Moments::Blend& Moments::pooled() const {
  std::call_once(pooled_once_, [this] { pooled_ = blend_files(std::nullopt); });
  return pooled_;
}

Moments::Blend Moments::blend(Choice choice) const {
  Blend result = choice ? blend_files(choice) : pooled();
  const std::vector<float> damping = damping_gains(result.importance, floor(choice));
  const float own = choice ? own_weight(input_, static_cast<double>(widest_span()), tokens(choice)) : 1;
  const size_t own_addends = result.addends.size();
  if (own < 1) result.addends.insert(result.addends.end(), pooled().addends.begin(), pooled().addends.end());
  for (size_t t = 0; t < result.addends.size(); ++t) {
    const float root = std::sqrt(t < own_addends ? own : 1 - own);
    for (size_t i = 0; i < columns_; ++i) result.addends[t].gains[i] *= root * damping[i];
  }
  return result;
}

void Moments::add_span(const Blend& blend, uint64_t first, SpanFactor& span, ForEach for_each) const {
  const uint64_t width = span.units() * kUnit;
  for_each(divide_up(width, kTriangleRowsAtOnce), [&](size_t part) {
    const uint64_t begin = part * kTriangleRowsAtOnce;
    const uint64_t end = std::min(width, begin + kTriangleRowsAtOnce);
    std::vector<std::byte> stored((triangle_size(end) - triangle_size(begin)) * kCorrelationBytes);
    std::vector<float> rows(kUnit * end);
    for (const Addend& addend : blend.addends) {
      addend.file->read_at(addend.offset + (correlation_count(first, span_) + triangle_size(begin)) * kCorrelationBytes,
                           stored);
      for (uint64_t row = begin; row < end; row += kUnit) {
        simd::widen_f16(&stored[(triangle_size(row) - triangle_size(begin)) * kCorrelationBytes],
                        triangle_size(row + kUnit) - triangle_size(row), rows.data());
        span.add_correlations(row / kUnit, rows.data(), &addend.gains[first]);
      }
    }
  });
}

Factor Moments::factor(Choice choice, ForEach for_each) const {
  const Blend blended = blend(choice);
  Factor spans;
  for (uint64_t first = 0; first < columns_; first += span_) {
    spans.emplace_back(std::span(blended.importance).subspan(first, span_width(columns_, span_, first)));
  }
  for_each(spans.size(), [&](size_t index) {
    add_span(blended, index * span_, spans[index], for_each);
    if (!spans[index].finish(for_each)) {
      refuse_entry(terms_.front().file->file.path(), terms_.front().entry->name, "correlations that no input can have");
    }
  });
  return spans;
}

uint64_t Moments::factor_bytes() const {
  return columns_ / span_ * SpanFactor::bytes_for(span_) + SpanFactor::bytes_for(columns_ % span_);
}

Feedback Moments::feedback(Choice choice, const Factor& factor, std::span<const float> importance) const {
  return make_feedback(factor, importance, floor(choice));
}

uint64_t Moments::digest(Choice choice) const {
  constexpr uint64_t kReadBytes = 1 << 20;
  LazyDigest& lazy = digests_.at(choice ? 1 + *choice : 0);
  std::call_once(lazy.once, [&] {
    const Blend blended = blend(choice);
    const float used_floor = floor(choice);
    uint64_t hash = chain_hash<float>(choice ? digest(std::nullopt) : span_, blended.importance);
    hash = chain_hash(hash, std::span(&used_floor, 1));
    for (const Addend& addend : blended.addends) hash = chain_hash<float>(hash, addend.gains);
    const uint64_t size = correlation_count(columns_, span_) * kCorrelationBytes;
    std::vector<std::byte> buffer(std::min(size, kReadBytes));
    for (const auto& [file, entry] : terms_) {
      for (uint64_t done = 0; holds(*entry, choice) && done < size; done += buffer.size()) {
        const std::span<std::byte> part(buffer.data(), std::min<uint64_t>(buffer.size(), size - done));
        file->file.read_at(offset_of(*entry, choice) + done, part);
        hash = chain_hash<std::byte>(hash, part);
      }
    }
    lazy.value = hash;
  });
  return lazy.value;
}

}  // namespace togguf::quant
