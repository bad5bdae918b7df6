// Architectures that no family writes, but whose GGUF files llama-quantize treats in ways of their own.

#include <algorithm>

#include "families/registry.h"

namespace togguf::families {

namespace {

uint64_t nanbeige_repeated_layers(const Metadata& metadata) {
  return count_or_zero(metadata, "block_count") * (std::max<uint64_t>(count_or_zero(metadata, "num_loops"), 1) - 1);
}

}  // namespace

const Registration kGgufOnly = {
    Architecture{
        .name = "llama-embed", .oldest_build = kOldestBuild, .mix = {.layers_of_70b = 80, .only_grouped_is_70b = true}},
    Architecture{.name = "limite", .mix = {.unquantized_parts = {"attn_gate.weight", "attn_ve_gate.weight", "mudd_"}}},
    Architecture{.name = "metis16",
                 .mix = {.unquantized_parts = {"stream_embd", "attn_pass_lora", "ffn_exp_embd", "hc_"},
                         .unquantized_prefixes = {"depth_mem_", "cont_"}}},
    Architecture{.name = "nanbeige", .mix = {.repeated_layers = nanbeige_repeated_layers}},
    Architecture{.name = "vllm-decision2", .mix = {.unquantized_prefixes = {"decision."}}},
    Architecture{.name = "xing4_0", .mix = {.unquantized_parts = {"hc_"}}},
};

}  // namespace togguf::families
