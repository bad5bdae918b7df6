#include <gmock/gmock.h>

#include "tests/families/tiny_model.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

// All but the feed-forward networks.
TinyModel sectioned_decoder(std::string_view architecture) {
  return TinyModel(architecture)
      .tensors({{"model.embed_tokens.weight", {32, 16}}, {"model.norm.weight", {16}}, {"lm_head.weight", {32, 16}}})
      .layers({0, 1}, {{"input_layernorm.weight", {16}},
                       {"self_attn.q_proj.weight", {16, 16}},
                       {"self_attn.k_proj.weight", {8, 16}},
                       {"self_attn.v_proj.weight", {8, 16}},
                       {"self_attn.o_proj.weight", {16, 16}},
                       {"post_attention_layernorm.weight", {16}},
                       {"mlp.down_proj.weight", {16, 24}}});
}

TinyModel hunyuan_ocr(std::string_view rope) {
  return sectioned_decoder("HunYuanVLForConditionalGeneration")
      .config(fmt::format(R"("rope_scaling": {{"alpha": 1000, {}}})", rope))
      .layers({0, 1}, {{"self_attn.query_layernorm.weight", {8}},
                       {"self_attn.key_layernorm.weight", {8}},
                       {"mlp.gate_proj.weight", {24, 16}},
                       {"mlp.up_proj.weight", {24, 16}}});
}

TEST(Glm4v, TurningPairsAreSeparatedWithTheirBias) {
  const TinyModel model =
      sectioned_decoder("Glm4vForConditionalGeneration")
          .config(R"("partial_rotary_factor": 0.75, "rope_scaling": {"type": "default", "mrope_section": [1, 1, 1]})")
          .layers({0, 1}, {{"self_attn.q_proj.bias", {16}},
                           {"self_attn.k_proj.bias", {8}},
                           {"self_attn.v_proj.bias", {8}},
                           {"post_self_attn_layernorm.weight", {16}},
                           {"mlp.gate_up_proj.weight", {48, 16}},
                           {"post_mlp_layernorm.weight", {16}}});
  const TinyResult result = model.convert();
  const std::vector<int> order = {0, 2, 4, 1, 3, 5, 6, 7};
  EXPECT_EQ(result.values("blk.1.attn_k.weight"), model.rows("model.layers.1.self_attn.k_proj.weight", order));
  EXPECT_EQ(result.values("blk.1.attn_k.bias"), model.rows("model.layers.1.self_attn.k_proj.bias", order));
  EXPECT_EQ(result.values("blk.1.attn_v.bias"), model.values("model.layers.1.self_attn.v_proj.bias"));
}

TEST(HunyuanOcr, EverySectionTurnsInTextUnderEitherSpelling) {
  for (const std::string_view rope : {R"("type": "xdrope", "xdrope_section": [1, 1, 1, 1])",
                                      R"("rope_type": "dynamic", "mrope_section": [1, 1, 1, 1])"}) {
    hunyuan_ocr(rope).convert().expect_keys({{"rope.dimension_sections", "1,1,2,0"}, {"rope.scaling.alpha", "1000"}});
  }
}

TEST(HunyuanOcr, SectionsThatDoNotFillAHeadAreRefused) {
  for (const std::string_view sections : {"[1, 1, 1, 2]", "[2, 1, 1]", "[]"}) {
    EXPECT_THAT(hunyuan_ocr(fmt::format(R"("type": "xdrope", "xdrope_section": {})", sections)).refusal(),
                HasSubstr("xdrope_section should hold 4 counts"));
  }
}

}  // namespace
}  // namespace togguf::test
