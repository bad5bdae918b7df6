#include "families/models/kimi/kimi.h"
#include "families/registry.h"

namespace togguf::families {

Convert deepseek_v3;

// DeepSeek V3 with a tower.
const Registration kKimiK25 = {
    Family{.name = "Kimi K2.5 to K2.7",
           .kind = FamilyKind::vision,
           .classes = {"KimiK25ForConditionalGeneration", "Kimi_K25ForConditionalGeneration"},
           .model_types = {"kimi_k25"},
           .architectures = {"deepseek2"},
           .convert = deepseek_v3,
           .towers = Towers{.vision = kimi_k25_tower, .vision_modules = {"mm_projector"}}},
    Family{.name = "Kimi-VL",
           .kind = FamilyKind::vision,
           .classes = {"KimiVLForConditionalGeneration"},
           .model_types = {"kimi_vl"},
           .architectures = {"deepseek2"},
           .convert = deepseek_v3,
           .towers = Towers{.vision = kimi_vl_tower},
           .uncompared = {"KimiVLForConditionalGeneration"}},
};

}  // namespace togguf::families
