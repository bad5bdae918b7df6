#include "pipeline/plan/fingerprint.h"

#define XXH_STATIC_LINKING_ONLY
#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>

#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"

namespace togguf::pipeline {
namespace {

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

  std::string hex() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_ = {};
};

void hash_piece(Hasher& hasher, const Piece& piece) {
  hasher.add_all(piece.source->name);
  hasher.add(piece.source->bytes.offset);
  hasher.add(piece.offset);
  hasher.add_all(piece.axes);
  hasher.add_all(piece.steps);
  if (const auto* constant = std::get_if<ConstantEncoding>(&piece.source->encoding)) {
    hasher.add_all(constant->values);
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
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    const PlannedTensor& tensor = plan.tensors[index];
    if (tensor.view.pieces().empty()) continue;
    if (const io::ByteRange& bytes = tensor.view.pieces()[0].source->bytes; bytes.file) {
      const io::File file = io::File::open_to_read(bytes.file->path);
      posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_RANDOM);
      hasher.add_all(file.read_at(bytes.offset + bytes.size / 2, std::min(kSampleBytes, bytes.size / 2)));
    }
    std::vector<float> importance(tensor.has_importance ? row_length(tensor.view.shape()) : 0);
    if (tensor.has_importance && plan.imatrix->read(index, 0, importance)) hasher.add_all(importance);
  }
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

std::string resume_fingerprint(const Plan& plan, const PlannedFile& file) {
  Hasher hasher;
  hasher.add_all(std::string_view(TOGGUF_VERSION));
  hasher.add_all(file.header);
  for (const auto& input : plan.inputs) {
    hasher.add(input->size);
    hasher.add(input->modified_ns);
  }
  for (size_t index = file.first_tensor; index < file.end_tensor; ++index) {
    hasher.add(plan.tensors[index].has_importance ? 1 : 0);
    for (const Piece& piece : plan.tensors[index].view.pieces()) hash_piece(hasher, piece);
  }
  return hasher.hex();
}

}  // namespace togguf::pipeline
