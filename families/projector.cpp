#include "families/projector.h"

#include <algorithm>

#include "families/blocks/tower.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The full names of the modules' tensors that nothing has taken yet.
std::vector<std::string> tower_tensors(const Checkpoint& source, NameList modules, const NameList& more_modules) {
  modules.insert(modules.end(), more_modules.begin(), more_modules.end());
  std::vector<std::string> names = source.unused();
  std::erase_if(names, [&](std::string_view name) {
    if (name.starts_with("model.")) name.remove_prefix(6);
    return std::ranges::none_of(modules, [name](std::string_view module) {
      return name.starts_with(module) && (name.size() == module.size() || name[module.size()] == '.');
    });
  });
  return names;
}

}  // namespace

void convert_towers(const Checkpoint& source, bool wanted, LoadedSource& loaded) {
  const std::string architecture = loaded.model.metadata.architecture();
  const Towers towers = find_family(source.config()).towers.value_or(architecture_named(architecture).towers);
  const bool convertible = towers.vision != nullptr;
  const std::vector<std::string> vision =
      tower_tensors(source, {"visual", "vision_tower", "vision_model", "multi_modal_projector"}, towers.vision_modules);
  if (wanted) {
    if (vision.empty()) throw InputError(Code{"no-vision-tower"}, source.folder(), "has no vision tower");
    if (!convertible) {
      throw InputError(Code{"unsupported-tower"}, source.folder(),
                       "togguf cannot convert the vision tower of a {} model", architecture);
    }
    towers.vision({source, loaded.model, loaded.projector.emplace()});
  } else if (!vision.empty()) {
    for (const std::string& name : vision) source.drop(name);
    const std::string text = "the vision tower was left out, so the model reads no images";
    if (convertible) {
      source.notice("vision-tower-left-out", text);
    } else {
      source.notice("vision-tower-unsupported", text + "; togguf cannot convert this family's");
    }
  }

  const std::vector<std::string> audio = tower_tensors(source, {"audio_tower"}, towers.audio_modules);
  for (const std::string& name : audio) source.drop(name);
  if (!audio.empty()) {
    source.notice(
        "audio-tower-left-out",
        "the audio tower was left out, so the model hears no audio; togguf cannot convert one, but llama.cpp's "
        "convert_hf_to_gguf.py --mmproj can for some families");
  }
}

}  // namespace togguf::families
