#include "pipeline/plan/fingerprint.h"

#define XXH_STATIC_LINKING_ONLY
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>
// Every source byte is hashed, and without this header the library stays with SSE2.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <random>
#include <set>
#include <stdexcept>

#include "io/store/excerpts.h"
#include "io/store/remote/blob.h"
#include "io/store/remote/remote.h"
#include "io/store/s3/location.h"
#include "io/transfer/transfer_queue.h"
#include "quant/importance/moments.h"
#include "tensor/encoding_description.h"

namespace togguf::pipeline {
namespace {

constexpr uint64_t kDigestChunkBytes = 16 << 10;

class Hasher {
 public:
  Hasher() { XXH3_128bits_reset(&state_); }

  // With its length, so that neighbours cannot run together.
  template <typename Items>
  void add_all(const Items& items) {
    add(std::size(items));
    XXH3_128bits_update(&state_, std::data(items), std::size(items) * sizeof(*std::data(items)));
  }
  void add(uint64_t number) { XXH3_128bits_update(&state_, &number, sizeof number); }

  uint64_t number() const { return XXH3_128bits_digest(&state_).low64; }
  std::string hex() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_ = {};
};

std::vector<io::ByteRange> ranges_of_piece(const Piece& piece) {
  if (piece.size() == 0) return {};
  return source_ranges(*piece.source, {piece.offset, piece.source_index(piece.size() - 1) + 1});
}

// Many at a time: a large model has tens of thousands, and a network file system takes a while over each.
std::vector<std::string> read_samples(const std::vector<io::ByteRange>& ranges) {
  constexpr size_t kReadsAtOnce = 32;
  std::map<const io::SourceFile*, std::vector<size_t>> by_file;
  for (size_t index = 0; index < ranges.size(); ++index) by_file[ranges[index].file.get()].push_back(index);
  std::vector<std::string> samples(ranges.size());
  std::vector<std::promise<std::exception_ptr>> outcomes(ranges.size());
  const auto queue = io::open_thread_queue(std::min(kReadsAtOnce, divide_up(ranges.size(), kReadsAtOnce)));
  for (const auto& [source, indices] : by_file) {
    if (source->blob) continue;
    const io::File file = io::File::open_to_read(source->path);
    posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_RANDOM);
    std::vector<io::Transfer> transfers;
    for (const size_t index : indices) {
      samples[index].resize(ranges[index].size);
      if (io::Excerpts::replay(source->path, ranges[index].offset, std::as_writable_bytes(std::span(samples[index])))) {
        outcomes[index].set_value(nullptr);
        continue;
      }
      transfers.push_back(
          {.file = &file,
           .offset = ranges[index].offset,
           .data = reinterpret_cast<std::byte*>(samples[index].data()),
           .size = ranges[index].size,
           .done = [&outcomes, index](const std::exception_ptr& error) { outcomes[index].set_value(error); }});
    }
    queue->submit(std::move(transfers));
    std::exception_ptr failure;
    for (const size_t index : indices) {
      if (const std::exception_ptr error = outcomes[index].get_future().get()) failure = error;
    }
    if (failure) std::rethrow_exception(failure);
    for (const size_t index : indices) {
      io::Excerpts::record(source->path, ranges[index].offset, std::as_bytes(std::span(samples[index])));
    }
  }
  if (std::ranges::none_of(by_file, [](const auto& entry) { return entry.first->blob != nullptr; })) return samples;
  io::in_parallel(ranges.size(), [&](size_t index) {
    const io::ByteRange& range = ranges[index];
    samples[index].resize(range.size);
    if (range.file->blob) range.file->blob->fetch(range.offset, std::as_writable_bytes(std::span(samples[index])));
  });
  return samples;
}

// A commit tells more than samples do, whatever a node's cache holds of it. So does an object's ETag, but samples give
// the id that a local copy has, and are taken while they are few.
void replace_spots_by_versions(std::vector<io::ByteRange>& spots, Hasher& hasher) {
  constexpr size_t kMostRemoteSamples = 4096;
  const bool are_too_many = spots.size() > kMostRemoteSamples;
  std::map<const io::SourceFile*, bool> is_versioned;
  std::erase_if(spots, [&](const io::ByteRange& spot) {
    const auto [entry, is_new] = is_versioned.emplace(spot.file.get(), false);
    if (!is_new) return entry->second;
    if (const std::optional<io::HubOrigin> origin = io::hub_origin(spot.file->path)) {
      hasher.add_all(origin->commit + "/" + origin->name);
      entry->second = true;
    } else if (spot.file->blob && are_too_many) {
      hasher.add_all(spot.file->blob->version());
      entry->second = true;
    }
    return entry->second;
  });
}

void hash_piece(Hasher& hasher, const Piece& piece) {
  hasher.add_all(piece.source->name);
  hasher.add_all(describe(piece.source->encoding));
  hasher.add(piece.offset);
  hasher.add_all(piece.axes);
  hasher.add_all(piece.steps);
}

void hash_codec(Hasher& hasher, TensorType type, Quantizer quantize, bool has_feedback) {
  constexpr size_t kRows = 4;
  constexpr size_t kLength = 256;
  // The standard fixes this generator's numbers, but not a distribution's. A product of two has long tails.
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto next = [&random] { return static_cast<float>(1 + random() % 1024) / 1024; };
  std::vector<float> weights(kRows * kLength);
  for (float& weight : weights) weight = next() - 0.5F;
  for (float& weight : weights) weight *= next();
  std::vector<float> importance(kLength);
  std::ranges::generate(importance, next);

  std::vector<std::byte> blocks(byte_size(type, weights.size()));
  for (const float* columns : std::array<const float*, 2>{importance.data(), nullptr}) {
    quantize(type, {.weights = weights.data(), .count = kRows, .length = kLength, .importance = columns},
             blocks.data());
    hasher.add_all(blocks);
  }
  if (!has_feedback || !quant::takes_feedback(type)) return;

  // Every pair of columns is a little correlated.
  const std::vector<float> correlations(quant::kUnit * kLength, 0.25F);
  const std::vector<float> gains = quant::damping_gains(importance, 1);
  quant::Factor factor;
  quant::SpanFactor& span = factor.emplace_back(importance);
  for (size_t unit = 0; unit < span.units(); ++unit) span.add_correlations(unit, correlations.data(), gains.data());
  if (!span.finish()) throw std::logic_error("the fixed correlations have no factor");
  quant::quantize_with_feedback(type, {.weights = weights.data(), .count = kRows, .length = kLength},
                                quant::make_feedback(factor, importance, 1), blocks.data());
  hasher.add_all(blocks);
}

const quant::Moments* moments_of(const Plan& plan, size_t tensor) {
  return plan.tensors[tensor].has_importance ? plan.imatrix->moments(tensor) : nullptr;
}

// Second moments are large, so only `whole` reads them.
void hash_importance(Hasher& hasher, const Plan& plan, size_t tensor, uint64_t position, uint64_t count, bool whole) {
  if (!plan.tensors[tensor].has_importance) return;
  const Shape& shape = plan.tensors[tensor].view.shape();
  std::vector<float> importance(row_length(shape));
  const uint64_t matrix_weights = row_length(shape) * matrix_rows(shape);
  for (uint64_t matrix = position / matrix_weights; matrix * matrix_weights < position + count; ++matrix) {
    plan.imatrix->read(tensor, matrix, importance);
    hasher.add_all(importance);
    if (const quant::Moments* moments = moments_of(plan, tensor)) {
      hasher.add(moments->widest_span());
      hasher.add(whole ? moments->digest(moments->choice_for(matrix)) : uint64_t{moments->has_own_factors()});
    }
  }
}

}  // namespace

std::string checksum(std::string_view bytes) {
  Hasher hasher;
  hasher.add_all(bytes);
  return hasher.hex();
}

std::string content_id(const Plan& plan) {
  constexpr uint64_t kSampleBytes = 256;
  Hasher hasher;
  std::vector<io::ByteRange> spots;
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    for (const Piece& piece : plan.tensors[index].view.pieces()) {
      for (const io::ByteRange& range : ranges_of_piece(piece)) {
        const uint64_t size = std::min(kSampleBytes, range.size);
        if (size > 0) spots.push_back(range.part(std::min(range.size / 2, range.size - size), size));
      }
      hasher.add_all(piece.steps);
    }
    hash_importance(hasher, plan, index, 0, 1, /*whole=*/false);
  }
  replace_spots_by_versions(spots, hasher);
  for (const std::string& sample : read_samples(spots)) hasher.add_all(sample);
  return hasher.hex();
}

std::string plan_id(std::string_view content_id, const Metadata& metadata, std::span<const io::GgufTensor> tensors,
                    const SplitOptions& splits) {
  Hasher hasher;
  hasher.add_all(std::string_view(TOGGUF_VERSION));
  hasher.add_all(content_id);
  hasher.add_all(io::encode_gguf_fields(metadata, tensors));
  hasher.add(splits.max_size.value_or(0));
  hasher.add(splits.max_tensors.value_or(0));
  hasher.add(splits.metadata_only_first ? 1 : 0);
  hasher.add_all(splits.tensor_counts);
  return hasher.hex();
}

std::string resume_fingerprint(const Plan& plan, size_t file, Quantizer quantize) {
  Hasher hasher;
  hasher.add_all(std::string_view(TOGGUF_VERSION));
  hasher.add_all(plan.files[file].header);
  // Only those that the run needs anyway: a low-bit codec builds its tables at first use.
  std::set<TensorType> codecs;
  bool has_feedback = false;
  for (size_t index = plan.files[file].first_tensor; index < plan.files[file].end_tensor; ++index) {
    const PlannedTensor& tensor = plan.tensors[index];
    const TensorType type = std::ranges::find(tensor.placements, file, &Placement::file)->type;
    hasher.add(tensor.has_importance ? 1 : 0);
    has_feedback |= moments_of(plan, index) != nullptr;
    for (const Piece& piece : tensor.view.pieces()) {
      hash_piece(hasher, piece);
      if (!moves_unchanged(piece, type) && quant::has_codec(type)) codecs.insert(type);  // indices have none
    }
  }
  for (const TensorType type : codecs) hash_codec(hasher, type, quantize, has_feedback);
  return hasher.hex();
}

TaskDigests::TaskDigests(const Plan& plan, const Job& job, std::span<const std::byte* const> bytes)
    : job_(job), tasks_(job.size()) {
  auto next = bytes.begin();
  for (size_t index = 0; index < job.size(); ++index) {
    const Task& task = job[index];
    Hasher hasher;
    for (const uint64_t number : {uint64_t{task.tensor}, task.position, task.count}) hasher.add(number);
    hash_importance(hasher, plan, task.tensor, task.position, task.count, /*whole=*/true);
    tasks_[index].sum = tasks_[index].seed = hasher.number();
    for (const io::ByteRange& range : source_ranges(*task.piece->source, task.span)) {
      hashes_.try_emplace({*next, range.size}, divide_up(range.size, kDigestChunkBytes));
      tasks_[index].ranges.emplace_back(*next++, range.size);
    }
  }
}

void TaskDigests::add_share(size_t task, uint64_t first, uint64_t count) {
  TaskBytes& bytes = tasks_[task];
  uint64_t sum = 0;
  for (uint64_t range = 0; range < bytes.ranges.size(); ++range) {
    const std::span<const std::byte> all = bytes.ranges[range];
    ChunkHashes& hashes = hashes_.at({all.data(), all.size()});
    const uint64_t chunks = hashes.size();
    const uint64_t end = chunks * (first + count) / job_[task].count;
    for (uint64_t chunk = chunks * first / job_[task].count; chunk < end; ++chunk) {
      const std::span<const std::byte> rest = all.subspan(chunk * kDigestChunkBytes);
      uint64_t hash = hashes[chunk].load(std::memory_order_relaxed);
      if (hash == 0) {
        hash = XXH3_64bits(rest.data(), std::min<uint64_t>(rest.size(), kDigestChunkBytes));
        hashes[chunk].store(hash, std::memory_order_relaxed);
      }
      const std::array<uint64_t, 4> placed = {bytes.seed, range, chunk, hash};
      sum += XXH3_64bits(placed.data(), sizeof placed);
    }
  }
  bytes.sum += sum;
}

SourceStamp source_stamp(const Plan& plan, size_t file) {
  Hasher hasher;
  bool is_reliable = true;
  const auto add_input = [&](const io::SourceFile& input) {
    if (input.blob) return hasher.add_all(input.blob->version());
    for (const uint64_t number : {input.size, input.inode}) hasher.add(number);
    for (const int64_t time : {input.modified_ns, input.changed_ns}) hasher.add(time);
    // A file system that keeps no change time repeats the time of modification, in whole seconds.
    is_reliable &= input.changed_ns % 1'000'000'000 != 0 || input.changed_ns > input.modified_ns;
  };
  for (size_t index = plan.files[file].first_tensor; index < plan.files[file].end_tensor; ++index) {
    if (plan.tensors[index].has_importance) {
      for (const auto& input : plan.imatrix->files()) add_input(*input);
    }
    for (const Piece& piece : plan.tensors[index].view.pieces()) {
      for (const io::ByteRange& range : ranges_of_piece(piece)) {
        add_input(*range.file);
        hasher.add(range.offset);
      }
    }
  }
  return {.text = hasher.hex(), .is_reliable = is_reliable};
}

std::string source_place(const Plan& plan) {
  // Every node sees the same objects, but has a Hugging Face cache of its own.
  if (io::s3::is_url(plan.source.native())) return checksum(plan.source.native());
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  std::string place = fmt::format("{}:{}", host.data(), std::filesystem::absolute(plan.source).string());
  // One folder that holds each part's shards in turn is as many copies.
  for (size_t i = 0; plan.lacks_shards && i < plan.inputs.size(); ++i) place += ":" + plan.inputs[i]->path.string();
  return checksum(place);
}

}  // namespace togguf::pipeline
