#include <gmock/gmock.h>

#include "tensor/schemes/prequantized.h"
#include "tests/support/view_values.h"
#include "tests/tensor/checkpoints.h"

namespace togguf::test {
namespace {

using enum io::Dtype;

Weight zeroed(std::string name, io::Dtype dtype, const Shape& shape) {
  return {std::move(name), dtype, shape, std::string(element_count(shape) * size_of(dtype), '\0')};
}

TEST(Refusals, AnUnknownSchemeOrVariantIsNamed) {
  const auto under = [](std::string_view scheme) { return fmt::format(R"({{"quantization_config": {}}})", scheme); };
  const std::pair<std::string, std::string> cases[] = {
      {under(R"({"quant_method": "hqq"})"), "hqq"},
      {R"({"text_config": )" + under(R"({"quant_method": "aqlm"})") + "}", "aqlm"},
      {under(R"({"nbits": 4})"), "quant_method"},
      {under(R"({"quant_method": "awq", "version": "gemv"})"), "gemv"},
      {under(R"({"quant_method": "awq", "bits": 8})"), "bits is 8"},
      {under(R"({"quant_method": "auto-round", "packing_format": "auto_round:marlin"})"), "auto_round:marlin"},
      {under(R"({"quant_method": "auto-round", "rotation_config": {"block_size": 32}})"), "rotated"},
      {under(R"({"quant_method": "modelopt", "quant_algo": "NVFP4_AWQ"})"), "NVFP4_AWQ"},
      {under(R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {"a": {"quant_algo": "W4A8_AWQ"}}})"),
       "W4A8_AWQ"},
      {under(R"({"quant_method": "gptq", "bits": 5, "group_size": 128})"), "bits is 5"},
      {under(R"({"quant_method": "gptq", "bits": 4, "group_size": 0})"), "group_size"},
      {under(R"({"quant_method": "gptq", "bits": 4, "group_size": 128, "checkpoint_format": "marlin"})"), "marlin"},
      {under(R"({"quant_method": "gptq", "bits": 4, "group_size": 128, "dynamic": {"a": {"group_size": 96}}})"),
       "cannot tell apart"},
      {R"({"llm_config": )" + under(R"({"quant_method": "eetq"})") + "}", "eetq"},
      {under(R"({"quant_method": "fp8", "weight_block_size": [128, 0]})"), "weight_block_size"},
      {under(compressed_scheme("mxfp6-pack-quantized", "")), "mxfp6-pack-quantized"},
      {under(compressed_scheme("nvfp4-pack-quantized", R"("type": "float", "symmetric": false)")), "symmetric"},
      {under(compressed_scheme("pack-quantized", R"("type": "int", "num_bits": 4, "strategy": "token")")), "token"},
      {under(compressed_scheme("int-quantized", R"("type": "int", "num_bits": 8, "symmetric": false)")), "symmetric"},
      {under(R"({"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-24-bitmask"}})"),
       "sparse-24"},
      {under(R"({"quant_method": "compressed-tensors", "transform_config": {"config_groups": {}}})"), "rotated"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT(error_of([&] { logical_tensors({}, Json::parse(c.first, "config.json")); }),
                testing::HasSubstr(c.second));
  }
}

TEST(Refusals, ACompanionThatIsMissingOrHasAnyOtherShapeOrDtypeIsNamed) {
  const std::pair<std::string, std::vector<Weight>> checkpoints[] = {
      {R"({"quant_method": "fp8", "weight_block_size": [4, 4]})",
       {zeroed("w.weight", F8_E4M3, {6, 9}), zeroed("w.weight_scale_inv", F32, {2, 3})}},
      {R"({"quant_method": "fbgemm_fp8"})",
       {zeroed("w.weight", F8_E4M3, {6, 9}), zeroed("w.weight_scale", F32, {6, 1})}},
      {compressed_scheme("pack-quantized", R"("type": "int", "num_bits": 4, "strategy": "group", "group_size": 32, )"
                                           R"("symmetric": false, "actorder": "dynamic")"),
       {zeroed("w.weight_packed", I32, {9, 8}), zeroed("w.weight_scale", BF16, {9, 2}),
        zeroed("w.weight_zero_point", I32, {2, 2}), zeroed("w.weight_g_idx", I32, {64})}},
      {R"({"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": true})",
       {zeroed("w.qweight", I32, {8, 16}), zeroed("w.scales", F16, {2, 16}), zeroed("w.qzeros", I32, {2, 2}),
        zeroed("w.g_idx", I32, {64})}},
      {R"({"quant_method": "awq", "group_size": 32})",
       {zeroed("w.qweight", I32, {64, 2}), zeroed("w.scales", F16, {2, 16}), zeroed("w.qzeros", I32, {2, 2})}},
      {R"({"bits": 3, "group_size": 32})",
       {zeroed("w.weight", U32, {5, 6}), zeroed("w.scales", BF16, {5, 2}), zeroed("w.biases", BF16, {5, 2})}},
      {R"({"quant_algo": "NVFP4"})",
       {zeroed("w.weight", U8, {3, 24}), zeroed("w.weight_scale", F8_E4M3, {3, 3}),
        zeroed("w.weight_scale_2", F32, {1})}},
      {compressed_scheme("nvfp4-pack-quantized", R"("type": "float")"),
       {zeroed("w.weight_packed", U8, {3, 24}), zeroed("w.weight_scale", F8_E4M3, {3, 3}),
        zeroed("w.weight_global_scale", F32, {1})}},
      {compressed_scheme("mxfp4-pack-quantized", R"("type": "float")"),
       {zeroed("w.weight_packed", U8, {3, 32}), zeroed("w.weight_scale", U8, {3, 2})}},
      {R"({"quant_method": "mxfp4"})", {zeroed("w_blocks", U8, {2, 3, 2, 16}), zeroed("w_scales", U8, {2, 3, 2})}},
  };
  const Scratch scratch;
  for (const auto& checkpoint : checkpoints) {
    const std::vector<Weight>& sound = checkpoint.second;
    EXPECT_EQ(joined(scratch, sound, checkpoint.first).size(), 1);
    for (size_t i = 1; i < sound.size(); ++i) {
      const Weight& part = sound[i];
      std::vector<Weight> faults = {zeroed("other", part.dtype, part.shape), zeroed(part.name, U16, part.shape)};
      for (size_t axis = 0; axis < part.shape.size(); ++axis) {
        for (const int change : {-1, 1}) {
          Shape shape = part.shape;
          shape[axis] += change;
          faults.push_back(zeroed(part.name, part.dtype, shape));
        }
      }
      for (const Weight& fault : faults) {
        std::vector<Weight> weights = sound;
        weights[i] = fault;
        EXPECT_THAT(error_of([&] { joined(scratch, weights, checkpoint.first); }), testing::HasSubstr(part.name))
            << to_string(fault.shape);
      }
    }
  }
}

TEST(Refusals, AGroupIndexOutsideTheScalesIsNeverFollowed) {
  const Scratch scratch;
  for (const int32_t group : {-1, 2}) {
    const Views views =
        joined(scratch,
               {zeroed("w.qweight", I32, {1, 8}), zeroed("w.scales", F16, {2, 8}), zeroed("w.qzeros", I32, {2, 1}),
                raw_weight<int32_t>("w.g_idx", I32, {8}, {0, 0, 0, 1, 1, group, 1, 0})},
               R"({"quant_method": "gptq", "bits": 4, "group_size": 4})");
    EXPECT_THAT(error_of([&] { view_values(views.at("w.weight")); }),
                testing::HasSubstr(fmt::format("g_idx of w.weight names group {}", group)));
  }
}

TEST(Refusals, IntegersMayBeDroppedButNeverPassForWeights) {
  const Scratch scratch;
  const Views views = joined(scratch, {zeroed("ids", I64, {4}), zeroed("norm", BF16, {4})});
  EXPECT_THAT(error_of([&] { require_weights(views.at("ids")); }), testing::HasSubstr("ids is I64"));
  EXPECT_NO_THROW(require_weights(views.at("norm")));
  EXPECT_THAT(error_of([&] { joined(scratch, {zeroed("w.qweight", I32, {1, 8})}); }),
              testing::HasSubstr("w.qweight holds packed weights"));
  EXPECT_THAT(
      error_of([&] { joined(scratch, {zeroed("w.weight", U8, {1, 8}), zeroed("w.weight_scale", F8_E4M3, {1, 1})}); }),
      testing::HasSubstr("w.weight_scale_2 is missing"));
}

}  // namespace
}  // namespace togguf::test
