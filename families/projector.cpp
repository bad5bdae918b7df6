#include "families/projector.h"

#include <algorithm>

#include "families/blocks/towers.h"

namespace togguf::families {
namespace {

using TowerNames = std::initializer_list<std::string_view>;

// Modules or single tensors, at the top of a checkpoint or under "model".
const TowerNames kVisionModules = {"visual",    "vision_tower", "vision_model",  "multi_modal_projector",
                                   "sam_model", "projector",    "image_newline", "view_seperator",
                                   "mlp1",      "embed_vision"};
const TowerNames kAudioModules = {"audio_tower", "embed_audio", "sound_encoder", "sound_projection"};

struct TowerKind {
  std::string_view language_architecture;
  ConvertTower* convert;
};

constexpr TowerKind kTowerKinds[] = {
    {"qwen2vl", qwen2_5_vl_tower},     {"qwen3vl", qwen3_vl_tower},
    {"qwen3vlmoe", qwen3_vl_tower},    {"qwen35", qwen3_vl_tower},
    {"qwen35moe", qwen3_vl_tower},     {"gemma3", gemma3_tower},
    {"gemma4", gemma4_tower},          {"mistral3", pixtral_tower},
    {"llama4", llama4_tower},          {"lfm2", lfm2_vl_tower},
    {"glm4", glm_ocr_tower},           {"deepseek2-ocr", deepseek_ocr_tower},
    {"nemotron_h", nemotron_vl_tower}, {"nemotron_h_moe", nemotron_vl_tower},
};

// The full names of the modules' tensors that nothing has taken yet.
std::vector<std::string> tower_tensors(const Checkpoint& source, TowerNames modules) {
  std::vector<std::string> names = source.unused();
  std::erase_if(names, [modules](std::string_view name) {
    if (name.starts_with("model.")) name.remove_prefix(6);
    return std::ranges::count(modules, name.substr(0, name.find('.'))) == 0;
  });
  return names;
}

}  // namespace

void convert_towers(const Checkpoint& source, bool wanted, LoadedSource& loaded) {
  const std::string architecture = loaded.model.metadata.architecture();
  const auto* const kind = std::ranges::find(kTowerKinds, architecture, &TowerKind::language_architecture);
  const bool convertible = kind != std::end(kTowerKinds);
  const std::vector<std::string> vision = tower_tensors(source, kVisionModules);
  if (wanted) {
    if (vision.empty()) throw InputError(Code{"no-vision-tower"}, source.folder(), "has no vision tower");
    if (!convertible) {
      throw InputError(Code{"unsupported-tower"}, source.folder(),
                       "togguf cannot convert the vision tower of a {} model", architecture);
    }
    kind->convert({source, loaded.model, loaded.projector.emplace()});
  } else if (!vision.empty()) {
    for (const std::string& name : vision) source.drop(name);
    const std::string text = "the vision tower was left out, so the model reads no images";
    if (convertible) {
      source.notice("vision-tower-left-out", text);
    } else {
      source.notice("vision-tower-unsupported", text + "; togguf cannot convert this family's");
    }
  }

  const std::vector<std::string> audio = tower_tensors(source, kAudioModules);
  for (const std::string& name : audio) source.drop(name);
  if (!audio.empty()) {
    source.notice(
        "audio-tower-left-out",
        "the audio tower was left out, so the model hears no audio; togguf cannot convert one, but llama.cpp's "
        "convert_hf_to_gguf.py --mmproj can for some families");
  }
}

}  // namespace togguf::families
