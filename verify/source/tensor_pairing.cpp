#include "verify/source/tensor_pairing.h"

#include <algorithm>
#include <map>
#include <set>

#include "families/scale_tensors.h"
#include "quant/codec.h"
#include "quant/importance/imatrix.h"
#include "quant/recipe/tensor_roles.h"
#include "tensor/decode/piece_reader.h"
#include "tensor/plain_values.h"
#include "tensor/separate_scales.h"
#include "tensor/source_tensor.h"

namespace togguf::verify {
namespace {

// BF16 weights that are only moved must come out the same.
bool is_exact_copy(const View& source, TensorType type) {
  return type == TensorType::BF16 && std::ranges::all_of(source.pieces(), [&](const Piece& piece) {
           return piece.steps.empty() && native_type(*piece.source) == type;
         });
}

bool has_scale_apart(std::optional<TensorType> type) {
  return type == TensorType::NVFP4 || type == TensorType::F8_E4M3;
}

bool keeps_codes(const View& source, TensorType type) {
  const std::optional<SeparateScales> parts = separate_scales(source);
  return parts && parts->type == type;
}

// The same codes and scales differ only by the order in which they are multiplied.
constexpr LossLimits kKeptCodeLimits = {.matrix = 1e-5, .row = 1e-5, .block = 1e-5};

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

    for (const auto& [name, stored] : stored_) take_scales(name, stored.first->type);
    for (const io::GgufFile& file : files) {
      for (const io::GgufTensor& tensor : file.tensors) {
        if (!taken_scales_.contains(tensor.name)) pair_stored(tensor.name);
      }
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

  void take_scales(std::string_view name, TensorType type) {
    const auto weights = views_.find(name);
    if (weights == views_.end() || weights->second->pieces().empty()) return;
    const SourceTensor& source = *weights->second->pieces()[0].source;
    // A file that was quantized again has another type, and still the scales.
    if (!has_scale_apart(type) && !has_scale_apart(native_type(source)) && !has_scale_apart(released_type(source)))
      return;
    const std::string scale = families::scale_name(name);
    const Shape shape = {quant::matrix_count(weights->second->shape())};
    if (const auto found = stored_.find(scale); found != stored_.end()) {
      const auto& [tensor, bytes] = found->second;
      if (tensor->type != TensorType::F32 || tensor->shape != shape) return;
      scales_[name].stored = io::read_numbers({.name = scale, .shape = shape, .bytes = bytes});
      taken_scales_.insert(found->first);
    }
    if (const auto found = views_.find(scale); found != views_.end()) {
      scales_[name].source = read_plain_values(found->second->expect(shape));
      views_.erase(found);
    }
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
      LossLimits limits =
          loss_limits(tensor->type, keys_.has("quantize.imatrix.file"), keys_.has(quant::kMomentsCountKey));
      if (is_exact_copy(*view, tensor->type)) limits.block = 0;
      Scales& scales = scales_[name];
      if (!scales.stored.empty() && keeps_codes(*view, tensor->type)) limits = kKeptCodeLimits;
      result_.pairs.push_back({name, tensor, bytes, view, limits, std::move(scales.stored), std::move(scales.source)});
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

  struct Scales {
    std::vector<double> stored;
    std::vector<double> source;
  };

  TensorPairing result_;
  std::map<std::string_view, Scales> scales_;  // by the name of their weights
  std::set<std::string_view> taken_scales_;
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
