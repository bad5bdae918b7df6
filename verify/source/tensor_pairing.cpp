#include "verify/source/tensor_pairing.h"

#include <algorithm>
#include <map>
#include <set>

#include "quant/codec.h"
#include "quant/recipe/tensor_roles.h"
#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"

namespace togguf::verify {
namespace {

// BF16 weights that are only moved must come out the same.
bool is_exact_copy(const View& source, TensorType type) {
  return type == TensorType::BF16 && std::ranges::all_of(source.pieces(), [&](const Piece& piece) {
           return piece.steps.empty() && native_type(*piece.source) == type;
         });
}

bool is_decodable(const View& source) {
  return std::ranges::all_of(source.pieces(), [](const Piece& piece) {
    const auto* gguf = std::get_if<GgufEncoding>(&piece.source->encoding);
    return gguf == nullptr || quant::has_codec(gguf->type);
  });
}

// ggml drops outer axes of size 1.
Shape without_outer_ones(const Shape& shape) {
  return {std::ranges::find_if(shape, [](uint64_t size) { return size != 1; }), shape.end()};
}

constexpr std::string_view kOutputName = "output.weight";
constexpr std::string_view kEmbeddingName = "token_embd.weight";

class TensorPairer {
 public:
  TensorPairer(std::span<const io::GgufFile> files, const families::Model& source)
      : keys_(files.front().metadata), source_keys_(source.metadata) {
    for (const families::ModelTensor& tensor : source.tensors) views_[tensor.name] = &tensor.view;
    for (const io::GgufFile& file : files) {
      for (const io::GgufTensor& tensor : file.tensors) stored_[tensor.name] = {&tensor, file.bytes_of(tensor)};
    }
    // Without an output matrix, a runtime uses the embedding.
    if (stored_.contains(kOutputName) && views_.contains(kEmbeddingName)) {
      views_.try_emplace(kOutputName, views_.at(kEmbeddingName));
    } else if (views_.contains(kOutputName) && stored_.contains(kEmbeddingName)) {
      stored_.try_emplace(kOutputName, stored_.at(kEmbeddingName));
    }

    for (const io::GgufFile& file : files) {
      for (const io::GgufTensor& tensor : file.tensors) pair_stored(tensor.name);
    }
    for (const auto& entry : std::map(views_)) {
      stored_.contains(entry.first) ? pair_stored(entry.first) : judge_missing(entry.first);
    }
  }

  TensorPairing result() && { return std::move(result_); }

 private:
  void set_aside(std::string_view name, TensorType type, Status status, std::string cause) {
    result_.unpaired.push_back({std::string(name), type, status, std::move(cause), 0, 0, {}, {}});
  }

  void pair_stored(std::string_view name) {
    const auto& [tensor, bytes] = stored_.at(name);
    const auto found = views_.extract(name);
    const View* view = found ? found.mapped() : nullptr;
    if (view == nullptr) {
      rearranged_layers_.insert(quant::layer_of(name));
      set_aside(name, tensor->type, Status::skipped, "the source has no such tensor");
    } else if (without_outer_ones(view->shape()) != without_outer_ones(tensor->shape)) {
      set_aside(
          name, tensor->type, Status::failed,
          fmt::format("the shape is {}, but {} in the source", to_string(tensor->shape), to_string(view->shape())));
    } else if (!is_decodable(*view) || !quant::has_codec(tensor->type)) {
      set_aside(name, tensor->type, Status::skipped, "togguf cannot decode its type, or the source's");
    } else {
      LossLimits limits = loss_limits(tensor->type, keys_.has("quantize.imatrix.file"));
      if (is_exact_copy(*view, tensor->type)) limits.block = 0;
      result_.pairs.push_back({name, tensor, bytes, view, limits});
    }
  }

  // A runtime does without a bias or RoPE's factors, and says nothing.
  void judge_missing(std::string_view name) {
    const std::optional<uint32_t> layer = quant::layer_of(name);
    const auto is_not_run = [&](const Metadata& keys) {
      return layer && uint64_t{*layer} + quant::hyperparameter(keys, "nextn_predict_layers").value_or(0) >=
                          quant::hyperparameter(keys, "block_count").value_or(UINT32_MAX);
    };
    if (rearranged_layers_.contains(layer) || is_not_run(keys_) || is_not_run(source_keys_)) {
      set_aside(name, TensorType::F32, Status::skipped, "only the source has this tensor");
    } else {
      set_aside(name, TensorType::F32, Status::failed, "the file lacks this tensor of the source");
    }
  }

  TensorPairing result_;
  const Metadata& keys_;
  const Metadata& source_keys_;
  std::map<std::string_view, const View*> views_;  // those still unpaired
  std::map<std::string_view, std::pair<const io::GgufTensor*, io::ByteRange>> stored_;
  std::set<std::optional<uint32_t>> rearranged_layers_;  // where the file has tensors under other names
};

}  // namespace

TensorPairing pair_tensors(std::span<const io::GgufFile> files, const families::Model& source) {
  return TensorPairer(files, source).result();
}

}  // namespace togguf::verify
