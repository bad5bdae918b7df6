// Architectures that no family writes, but whose GGUF files llama-quantize treats in ways of their own.

#include "families/registry.h"

namespace togguf::families {

const Registration kGgufOnly = {
    Architecture{.name = "deci", .oldest_build = kOldestBuild, .mix = {.layers_of_70b = 80}},
    Architecture{.name = "falcon", .oldest_build = kOldestBuild, .mix = {.falcon_rules = true}},
    Architecture{.name = "jais2", .oldest_build = kOldestBuild, .mix = {.layers_of_70b = 68}},
    Architecture{
        .name = "llama-embed", .oldest_build = kOldestBuild, .mix = {.layers_of_70b = 80, .only_grouped_is_70b = true}},
    Architecture{.name = "olmo", .oldest_build = kOldestBuild, .mix = {.layers_of_70b = 80}},
};

}  // namespace togguf::families
