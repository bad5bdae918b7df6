#include <algorithm>

#include "families/blocks/audio_tower.h"
#include "families/models/gemma/gemma4.h"
#include "families/registry.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// The releases forbid some tokens, which the model would otherwise generate.
void add_suppressed_tokens(const Checkpoint& source, Model& model) {
  const auto stated = io::load_json_if_present(source.folder() / "generation_config.json").find("suppress_tokens");
  if (!stated) return;
  const auto ids = stated->as<std::vector<int32_t>>();
  const auto count = static_cast<int64_t>(count_or_zero(model.metadata, "vocab_size"));
  if (std::ranges::any_of(ids, [count](int32_t id) { return id < 0 || id >= count; })) {
    throw stated->error("names a token outside the vocabulary");
  }
  if (!ids.empty()) model.metadata.set("tokenizer.ggml.suppress_tokens", ids);
}

// The last axis runs over a patch as [y, x, color]. llama.cpp unfolds a patch as [color, y, x].
View colors_outermost(const View& view, uint64_t side) {
  const uint64_t rows = view.shape().size() == 1 ? 1 : view.size(0);
  return view.reshape({rows, side * side, kColors}).transpose(1, 2).reshape(view.shape());
}

}  // namespace

// Gemma 4's language model, which reads patches of an image with no encoder before it.
void gemma4_unified(const Checkpoint& source, Model& model) {
  gemma4(source, model);
  add_suppressed_tokens(source, model);
}

// One linear layer over each large patch, its position, and a projection.
void gemma4_unified_tower(const TowerJob& job) {
  constexpr uint32_t kLargestFactor = 256;  // of a patch's side, so that its area cannot overflow
  const Config config(job.source.config().at("vision_config"), R"({
      "patch_size": 16, "pooling_kernel_size": 3, "mm_embed_dim": 3840, "mm_posemb_size": 1120, "rms_norm_eps": 1e-6})");
  const uint64_t hidden = config.count("mm_embed_dim");
  const std::string sizes = fmt::format(R"({{"hidden_size": {}, "patch_size": {}, "layers": 1, "heads": 1}})", hidden,
                                        config.count("patch_size"));
  const TowerBuilder tower(job, "gemma4uv", "embed_vision", sizes);
  const uint64_t merge = config.count_up_to({"pooling_kernel_size"}, kLargestFactor);
  const uint64_t side = config.count_up_to({"patch_size"}, kLargestFactor) * merge;
  const uint64_t values = kColors * side * side;
  tower.set_count("block_count", 0);
  tower.set("projector_type", "gemma4uv");
  // llama.cpp demands a size, but follows the image's.
  tower.set_count("image_size", 224);
  tower.set_count("projector.scale_factor", merge);
  tower.set_epsilon(config.positive("rms_norm_eps"));
  tower.set_normalization();

  // transformers keeps in one module what the releases have in two.
  const bool joined = tower.has("pos_embedding");
  const ModuleBuilder embedder = tower.sibling(joined ? "embed_vision" : "vision_embedder");
  embedder.add("v.patch_norm.1.weight", colors_outermost(embedder.take("patch_ln1.weight", {values}), side));
  embedder.add("v.patch_norm.1.bias", colors_outermost(embedder.take("patch_ln1.bias", {values}), side));
  embedder.add("v.patch_embd.weight", colors_outermost(embedder.take("patch_dense.weight", {hidden, values}), side));
  embedder.copy("v.patch_embd.bias", "patch_dense.bias", {hidden});
  embedder.copy_weight_and_bias("v.patch_norm.2", "patch_ln2", {hidden});
  embedder.add("v.position_embd.weight",
               embedder.take("pos_embedding", {config.count("mm_posemb_size"), 2, hidden}).transpose(0, 1));
  embedder.copy_weight_and_bias("v.patch_norm.3", "pos_norm", {hidden});
  tower.copy_weight("mm.input_projection", joined ? "multimodal_embedder.embedding_projection" : "embedding_projection",
                    {tower.text_hidden, hidden});
}

// One projection of each 40 ms of samples.
void gemma4_unified_audio_tower(const TowerJob& job) {
  constexpr uint32_t kSamples = 640;
  const AudioBuilder tower(job, "gemma4ua", "embed_audio", "{}");
  for (const std::string_view key : {"audio_embed_dim", "audio_samples_per_token"}) {
    tower.config().require_number(key, kSamples);
  }
  tower.config().require_number("rms_norm_eps", 1e-6);
  tower.set_sizes({.layers = 0, .hidden = kSamples, .heads = 1, .feed_forward = 0, .mel_bins = kSamples}, 1e-6F);
  tower.copy_weight("mm.a.input_projection", "embedding_projection", {tower.text_hidden, kSamples});
}

const Registration kGemma4Unified = {
    Family{.name = "Gemma 4 Unified",
           .kind = FamilyKind::vision,
           .classes = {"Gemma4UnifiedForConditionalGeneration", "Gemma4UnifiedForCausalLM"},
           .model_types = {"gemma4_unified", "gemma4_unified_text"},
           .architectures = {"gemma4"},
           .convert = gemma4_unified,
           .towers = Towers{.vision = gemma4_unified_tower,
                            .audio = gemma4_unified_audio_tower,
                            .vision_modules = {"embed_vision", "vision_embedder"},
                            .audio_modules = {"embed_audio"}}},
};

}  // namespace togguf::families
