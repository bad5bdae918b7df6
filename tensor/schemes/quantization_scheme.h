#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace togguf {

// What a config's `quantization_config` says about the weights.
struct QuantizationScheme {
  // FP8 and FP4 weights may accompany any kind, since their dtypes and those of their scales give them away.
  enum class Kind { floats, int8, packed_integers, gptq, awq, mxfp4 } kind = Kind::floats;
  uint32_t bits = 8;
  bool symmetric = true;

  // The weights that share a scale. Without a block, the shape of the scales tells.
  struct Block {
    uint32_t rows = 1;
    uint32_t columns = 1;

    bool operator==(const Block&) const = default;
  };
  std::optional<Block> block;

  bool scales_expert_columns = false;  // FBGEMM's fused experts have a scale for each column, whatever its shape says
  uint32_t row_shards = 1;             // a matrix may be this many stacked, each with blocks of its own
  uint32_t zero_point_bias = 0;        // GPTQ
  bool reorders_groups = false;        // every matrix needs its g_idx
  bool drops_zero_biases = false;      // AutoGPTQ gives one to every layer that had none

  bool operator==(const QuantizationScheme&) const = default;
};

// `config` is the whole config.json, and `modelopt` the whole hf_quant_config.json, which counts only if the first
// says nothing. Refuses an unknown scheme or variant by name. Gives one scheme, or several for mixed precision; a
// tensor's shapes then tell which is its own.
std::vector<QuantizationScheme> read_quantization_schemes(const Json& config, const Json& modelopt);

// The config's quant_method, known or not, unless it changes what the model computes even where the weights are floats.
std::optional<std::string> method_that_only_packs(const Json& config);

}  // namespace togguf
