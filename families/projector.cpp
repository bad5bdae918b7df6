#include "families/projector.h"

#include <algorithm>

#include "families/blocks/audio_tower.h"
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

// `code` and `text` are for the notice, if there is such a tower.
void leave_tower_out(const Checkpoint& source, const std::vector<std::string>& tensors, std::string code,
                     std::string text) {
  for (const std::string& name : tensors) source.drop(name);
  if (!tensors.empty()) source.notice(std::move(code), std::move(text));
}

}  // namespace

void convert_towers(const Checkpoint& source, bool wanted, LoadedSource& loaded) {
  const std::string architecture = loaded.model.metadata.architecture();
  const Towers towers = find_family(source.config()).towers.value_or(architecture_named(architecture).towers);
  const std::vector<std::string> audio = tower_tensors(source, {"audio_tower"}, towers.audio_modules);
  std::vector<std::string> vision =
      tower_tensors(source, {"visual", "vision_tower", "vision_model", "multi_modal_projector"}, towers.vision_modules);
  // A model that only hears may have a multi_modal_projector too.
  std::erase_if(vision, [&](const std::string& name) { return std::ranges::binary_search(audio, name); });
  const bool can_see = towers.vision != nullptr && !vision.empty();
  // Without the config, transformers builds no tower and ignores its tensors.
  const bool can_hear = towers.audio != nullptr && !audio.empty() && has_audio_config(source);

  if (wanted && !can_see && !can_hear) {
    if (vision.empty() && audio.empty()) {
      throw InputError(Code{"no-vision-tower"}, source.folder(), "has no vision tower, and no audio tower");
    }
    throw InputError(Code{"unsupported-tower"}, source.folder(), "togguf cannot convert the {} tower of a {} model",
                     vision.empty() ? "audio" : "vision", architecture);
  }
  if (wanted) loaded.projector.emplace();

  const std::string blind = "the vision tower was left out, so the model reads no images";
  const std::string deaf = "the audio tower was left out, so the model hears no audio";
  const std::string unsupported = "; togguf cannot convert this family's";
  if (!can_see) {
    leave_tower_out(source, vision, "vision-tower-unsupported", blind + unsupported);
  } else if (loaded.projector) {
    towers.vision({source, loaded.model, *loaded.projector});
  } else {
    leave_tower_out(source, vision, "vision-tower-left-out", blind);
  }
  if (!can_hear) {
    leave_tower_out(source, audio, "audio-tower-left-out",
                    deaf + (towers.audio == nullptr ? unsupported : "; config.json has no audio_config"));
  } else if (loaded.projector) {
    towers.audio({source, loaded.model, *loaded.projector});
  } else {
    leave_tower_out(source, audio, "audio-tower-not-asked-for", deaf);
  }
}

}  // namespace togguf::families
