#include "pipeline/plan/source.h"

#include <algorithm>
#include <set>

#include "families/card/model_card.h"
#include "families/scale_tensors.h"
#include "io/gguf/gguf.h"
#include "io/store/hub_cache.h"
#include "pipeline/plan/splits.h"
#include "quant/codec.h"
#include "tensor/decode/piece_reader.h"
#include "tensor/merge.h"
#include "tensor/separate_scales.h"
#include "tensor/source_tensor.h"

namespace togguf::pipeline {
namespace {

void load_gguf(Source& source, const families::LoadOptions& options) {
  if (options.projector || options.base || options.pre_tokenizer || !options.loras.empty()) {
    throw InputError(Code{"needs-checkpoint"}, source.path, "is a GGUF");
  }
  std::vector<io::GgufFile> files = io::read_gguf_splits(source.path);
  require_one_plan(files);
  for (const io::GgufFile& file : files) {
    source.files.push_back(file.file);
    for (const io::GgufTensor& tensor : file.tensors) {
      auto weights = std::make_shared<const SourceTensor>(
          SourceTensor{tensor.name, file.bytes_of(tensor), GgufEncoding{tensor.type, quant::dequantize}});
      source.model.add(tensor.name, View::of(std::move(weights), tensor.shape));
    }
  }
  source.model.metadata = std::move(files[0].metadata);
  erase_layout_keys(source.model.metadata);
}

void list_weight_files(const families::Model& model, Source& source) {
  std::set<std::shared_ptr<const io::SourceFile>> files(source.files.begin(), source.files.end());
  for (const families::ModelTensor& tensor : model.tensors) {
    for (const Piece& piece : tensor.view.pieces()) {
      for (const io::ByteRange& range : source_ranges(*piece.source, {piece.offset, piece.offset + 1})) {
        if (files.insert(range.file).second) source.files.push_back(range.file);
      }
    }
  }
}

void load_folder(Source& source, families::LoadOptions options) {
  if (options.base) options.base = io::locate_source(*options.base);
  for (LoraMerge& merge : options.loras) merge.adapter = io::locate_source(merge.adapter);
  families::LoadedSource loaded = families::load_checkpoint(source.path, options);
  source.model = std::move(loaded.model);
  source.projector = std::move(loaded.projector);
  source.notices = std::move(loaded.notices);
  for (families::Model* model : {&source.model, source.projector ? &*source.projector : nullptr}) {
    if (model == nullptr) continue;
    families::add_general_metadata(source.path, *model, source.notices);
    list_weight_files(*model, source);
  }
  // It says how packed weights are decoded.
  if (const Path config = source.path / "config.json"; io::is_file(config)) {
    source.files.push_back(io::SourceFile::describe(io::File::open_to_read(config)));
  }
}

// A GGUF holds a checkpoint's FP4 or FP8 as it is only if the view and the runtime allow it.
void add_released_type(quant::TensorFacts& facts, const families::Model& model, const families::ModelTensor& tensor) {
  const std::vector<Piece>& pieces = tensor.view.pieces();
  facts.released_type = pieces.empty() ? std::nullopt : released_type(*pieces.front().source);
  if (!facts.released_type) return;
  const TensorType type = *facts.released_type;
  const bool is_held =
      type == TensorType::MXFP4
          ? row_length(facts.shape) % layout_of(type).block_weights == 0 &&
                std::ranges::all_of(pieces, [&](const Piece& piece) { return moves_unchanged(piece, type); })
          : families::takes_scale(model, tensor) && separate_scales(tensor.view).has_value();
  facts.native_type = is_held ? std::optional(type) : std::nullopt;
}

std::optional<double> packed_bits(const SourceTensor& source) {
  const auto of_encoding = [&]<typename Kind>(const Kind& encoding) -> std::optional<double> {
    if constexpr (requires { encoding.scales.bytes; }) {
      const double scales = static_cast<double>(encoding.scales.bytes.size) / static_cast<double>(source.bytes.size);
      if constexpr (requires { encoding.bits; }) return encoding.bits * (1 + scales);
      return 4 * (1 + scales);  // AWQ and bitsandbytes have no other width
    } else if constexpr (std::is_same_v<Kind, GgufEncoding>) {
      const TypeLayout& layout = layout_of(encoding.type);
      if (is_quantized(encoding.type)) return 8.0 * layout.block_bytes / layout.block_weights;
    }
    return std::nullopt;
  };
  return std::visit(of_encoding, source.encoding);
}

// A merge into floats has their precision. One into FP4 or integers no longer fits those.
std::optional<TensorType> stored_type(const SourceTensor& source) {
  const SourceTensor& base = unmerged(source);
  return native_type(std::holds_alternative<PlainEncoding>(base.encoding) ? base : source);
}

void sort_tensors(families::Model& model) {
  std::ranges::sort(model.tensors, quant::comes_before, &families::ModelTensor::name);
}

}  // namespace

Source load_source(const Path& name, const families::LoadOptions& options) {
  Source source;
  source.path = io::locate_source(name);
  source.is_gguf = !io::is_folder(source.path);
  if (!source.is_gguf) {
    load_folder(source, options);
  } else if (io::is_gguf(source.path) || source.path.extension() == ".gguf") {
    load_gguf(source, options);
  } else {
    throw InputError(source.path, "is no GGUF; for a checkpoint, name the folder that holds config.json");
  }
  families::add_hub_origin(source.path, source.model.metadata, source.notices);
  if (source.projector) families::add_hub_origin(source.path, source.projector->metadata, source.notices);
  sort_tensors(source.model);
  if (source.projector) sort_tensors(*source.projector);
  return source;
}

std::vector<quant::TensorFacts> tensor_facts(const families::Model& model) {
  std::vector<quant::TensorFacts> facts;
  for (const families::ModelTensor& tensor : model.tensors) {
    std::set<std::optional<TensorType>> natives;
    for (const Piece& piece : tensor.view.pieces()) {
      if (piece.source->bytes.file || tensor.view.pieces().size() == 1) natives.insert(stored_type(*piece.source));
    }
    const std::optional<TensorType> native = natives.size() == 1 ? *natives.begin() : std::nullopt;
    const std::vector<Piece>& pieces = tensor.view.pieces();
    facts.push_back({.name = tensor.name,
                     .shape = tensor.view.shape(),
                     .native_type = native,
                     .fixed_type = tensor.fixed_type,
                     .packed_bits = pieces.empty() ? std::nullopt : packed_bits(*pieces.front().source)});
    add_released_type(facts.back(), model, tensor);
  }
  return facts;
}

}  // namespace togguf::pipeline
