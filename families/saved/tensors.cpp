#include "families/saved/tensors.h"

#include <vector>

#include "families/saved/mistral_layout.h"
#include "families/saved/mlx_layout.h"
#include "families/saved/wrappers.h"
#include "io/checkpoint/unwritten.h"
#include "io/checkpoint/weight_files.h"
#include "io/checkpoint/weights.h"
#include "tensor/schemes/prequantized.h"

namespace togguf::families {
namespace {

// Saving into a folder that was used before leaves the earlier files where their names differ.
void notice_other_save(const Path& folder, const std::vector<io::StoredTensor>& stored, Notices& notices) {
  if (stored.empty() || stored.front().bytes.file->path.filename() != "model.safetensors") return;
  if (!io::has_shards_passed_over(folder)) return;
  notices.push_back({"other-save-ignored",
                     fmt::format("{} holds two saves, model.safetensors and shards with an index; read the first, as "
                                 "transformers does, so remove it if it is the older",
                                 folder.string())});
}

}  // namespace

Checkpoint::Tensors read_checkpoint_tensors(const Path& folder, const Json& config, Notices& notices) {
  std::vector<io::StoredTensor> stored = io::read_weights(folder);
  io::notice_unwritten_parts(stored, notices);
  notice_other_save(folder, stored, notices);
  undo_wrappers(stored, notices);
  if (const std::optional<std::string> method = stale_quantization(stored, config)) {
    notices.push_back(
        {"stale-quantization-config",
         fmt::format("config.json says that the weights are quantized ({:.40}), but none is; ignored that", *method)});
  }
  Checkpoint::Tensors tensors = logical_tensors(stored, config, read_modelopt_config(folder));
  translate_mistral_tensors(tensors, config);
  translate_mlx_tensors(tensors, config, notices);
  return tensors;
}

}  // namespace togguf::families
