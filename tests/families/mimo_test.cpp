#include <gmock/gmock.h>

#include "families/models/mimo/mimo_attention.h"
#include "tensor/source_tensor.h"
#include "tests/families/tiny_model.h"

namespace togguf::test {
namespace {

using testing::ElementsAre;

// A layer with full attention, a sliding one with twice the heads of keys, and a prediction layer.
TinyModel mimo_flash() {
  const TensorList every_layer = {{"input_layernorm.weight", {16}},     {"self_attn.q_proj.weight", {16, 16}},
                                  {"self_attn.o_proj.weight", {16, 8}}, {"mlp.gate_proj.weight", {24, 16}},
                                  {"mlp.up_proj.weight", {24, 16}},     {"mlp.down_proj.weight", {16, 24}}};
  const TensorList sliding = {{"self_attn.k_proj.weight", {16, 16}},
                              {"self_attn.v_proj.weight", {8, 16}},
                              {"self_attn.attention_sink_bias", {2}}};
  return TinyModel("MiMoV2FlashForCausalLM")
      .config(R"("head_dim": 8, "v_head_dim": 4, "partial_rotary_factor": 0.5, "hybrid_layer_pattern": [0, 1],
          "sliding_window": 128)")
      .tensors({{"model.embed_tokens.weight", {32, 16}}, {"model.norm.weight", {16}}, {"lm_head.weight", {32, 16}}})
      .layers({0, 1}, every_layer)
      .layers({0, 1}, {{"post_attention_layernorm.weight", {16}}})
      .layers({0}, {{"self_attn.k_proj.weight", {8, 16}}, {"self_attn.v_proj.weight", {4, 16}}})
      .layers({1}, sliding)
      .tensors(every_layer, "model.mtp.layers.0.")
      .tensors(sliding, "model.mtp.layers.0.")
      .tensors({{"eh_proj.weight", {16, 32}},
                {"enorm.weight", {16}},
                {"hnorm.weight", {16}},
                {"pre_mlp_layernorm.weight", {16}},
                {"final_layernorm.weight", {16}}},
               "model.mtp.layers.0.");
}

struct Regrouped {
  std::vector<uint64_t> rows;  // of the stored tensor, in the order of the file's
  Notices notices;
};

// 4 heads of 2, and 2 heads of keys whose values are 1 wide. So a shard is 4 rows of queries, 2 of keys and 1 of
// values.
Regrouped regroup(const Encoding& encoding) {
  constexpr uint64_t kWidth = 16;
  const auto view = [](const Encoding& stored, Shape shape) {
    return View::of(std::make_shared<const SourceTensor>(SourceTensor{"stored", {}, stored}), std::move(shape));
  };
  const Json config = Json::parse(R"({"hidden_size": 16, "num_attention_heads": 4, "num_key_value_heads": 2,
      "head_dim": 2, "v_head_dim": 1, "vocab_size": 32, "num_hidden_layers": 1, "max_position_embeddings": 64,
      "rms_norm_eps": 1e-5})",
                                  "config.json");
  Regrouped result;
  const families::Checkpoint source("tiny", config,
                                    {{"model.layers.0.self_attn.qkv_proj.weight", view(encoding, {14, kWidth})},
                                     {"model.layers.0.self_attn.o_proj.weight", View::filled({kWidth, 4}, 1)}},
                                    result.notices);
  families::Model model;
  const families::DecoderBuilder decoder(source, model, "mimo2");
  families::MimoAttention(decoder).add_to(decoder.layer(0));
  for (const Piece& piece : model.tensors.front().view.pieces()) {
    for (uint64_t i = 0; i < piece.size(); i += kWidth) result.rows.push_back(piece.source_index(i) / kWidth);
  }
  return result;
}

ScaledEncoding fp8_in_runs_of(uint64_t rows) {
  return {.code = ScaledEncoding::Code::e4m3,
          .row_bytes = 16,
          .grid = {.rows = rows, .columns = 16, .block_rows = 4, .block_columns = 4}};
}

TEST(Mimo, TheShardsOfAnFp8ReleaseAreRegroupedIntoQueriesKeysAndValues) {
  const Regrouped result = regroup(fp8_in_runs_of(7));
  EXPECT_THAT(result.rows, ElementsAre(0, 1, 2, 3, 7, 8, 9, 10, 4, 5, 11, 12, 6, 13));
  EXPECT_THAT(result.notices, testing::IsEmpty());
}

TEST(Mimo, WeightsThatShowNoShardsKeepTheirOrderWithANotice) {
  for (const Encoding& encoding : {Encoding(PlainEncoding{io::Dtype::BF16}), Encoding(fp8_in_runs_of(14))}) {
    const Regrouped result = regroup(encoding);
    EXPECT_THAT(result.rows, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13));
    EXPECT_THAT(result.notices, ElementsAre(testing::Field(&Notice::code, "layout-assumed")));
  }
}

TEST(Mimo, APredictionLayerSlidesAndHasItsProjectionsInOneTensor) {
  const TinyModel model = mimo_flash();
  const TinyResult result = model.convert();
  std::vector<float> expected;
  for (const char part : {'q', 'k', 'v'}) {
    const std::vector<float> values = model.values(fmt::format("model.mtp.layers.0.self_attn.{}_proj.weight", part));
    expected.insert(expected.end(), values.begin(), values.end());
  }
  EXPECT_EQ(result.values("blk.2.attn_qkv.weight"), expected);
  EXPECT_EQ(result.values("blk.2.layer_output_norm.weight"), model.values("model.mtp.layers.0.final_layernorm.weight"));
  EXPECT_EQ(result.key("attention.head_count_kv"), "1,2,2");
  EXPECT_EQ(result.key("attention.sliding_window_pattern"), "0,1,1");
}

TEST(Mimo, TheReleasesWindowSizeDoesNotCountTheQuery) {
  EXPECT_EQ(mimo_flash().convert().key("attention.sliding_window"), "128");
  EXPECT_EQ(mimo_flash().config(R"("sliding_window_size": 128)").convert().key("attention.sliding_window"), "129");
}

TEST(Mimo, OnlyFlashScalesItsValuesByDefault) {
  EXPECT_EQ(mimo_flash().convert().key("attention.value_scale"), "0.707");
  EXPECT_EQ(mimo_flash().config(R"("model_type": "mimo_v2")").convert().key("attention.value_scale"), "absent");
}

}  // namespace
}  // namespace togguf::test
