#include <gmock/gmock.h>

#include <cstring>

#include "families/blocks/numpy_random.h"
#include "families/load.h"
#include "families/tokenizer/token_classes.h"
#include "pipeline/plan/fingerprint.h"
#include "pipeline/run.h"
#include "tests/families/tiny_model.h"
#include "tests/support/scratch.h"
#include "tests/support/tokenizer_files.h"
#include "tests/support/view_values.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

TinyModel deepseek_v4_blocks(std::string_view architecture) {
  return TinyModel(architecture)
      .config(R"("max_position_embeddings": 64, "rms_norm_eps": 1e-6, "rope_theta": 100, "compress_rope_theta": 200,
                 "qk_rope_head_dim": 4, "sliding_window": 8, "q_lora_rank": 6, "o_groups": 2, "o_lora_rank": 3,
                 "index_n_heads": 2, "index_head_dim": 64, "index_topk": 4, "n_routed_experts": 4,
                 "num_experts_per_tok": 2, "moe_intermediate_size": 12, "routed_scaling_factor": 1.5, "hc_mult": 4,
                 "hc_eps": 1e-6, "hc_sinkhorn_iters": 2, "compress_ratios": [0, 0])")
      .tensors({{"embed.weight", {32, 16}}, {"norm.weight", {16}}, {"head.weight", {32, 16}}})
      .layers({0, 1}, {{"attn_norm.weight", {16}},
                       {"ffn_norm.weight", {16}},
                       {"hc_attn_fn", {24, 64}},
                       {"hc_attn_base", {24}},
                       {"hc_attn_scale", {3}},
                       {"hc_ffn_fn", {24, 64}},
                       {"hc_ffn_base", {24}},
                       {"hc_ffn_scale", {3}},
                       {"attn.wq_a.weight", {6, 16}},
                       {"attn.q_norm.weight", {6}},
                       {"attn.wq_b.weight", {16, 6}},
                       {"attn.wkv.weight", {8, 16}},
                       {"attn.kv_norm.weight", {8}},
                       {"attn.attn_sink", {2}},
                       {"attn.wo_a.weight", {6, 8}},
                       {"attn.wo_b.weight", {16, 6}},
                       {"ffn.gate.weight", {4, 16}},
                       {"ffn.gate.bias", {4}},
                       {"ffn.experts.#.w1.weight", {12, 16}},
                       {"ffn.experts.#.w2.weight", {16, 12}},
                       {"ffn.experts.#.w3.weight", {12, 16}},
                       {"ffn.shared_experts.w1.weight", {12, 16}},
                       {"ffn.shared_experts.w2.weight", {16, 12}},
                       {"ffn.shared_experts.w3.weight", {12, 16}}})
      .renamed("model.", "");
}

// The heads have 11, 13, 17 and 19 rows in the first layer, and 23, 29, 31 and 37 in the second.
TinyModel tiny_deepseek_v41() {
  return deepseek_v4_blocks("DeepseekV41ForCausalLM")
      .config(R"("compress_ratios": [0, 2, 0], "kv_source_layer_ids": [1], "index_source_layer_ids": [1],
                 "engram_layer_ids": [0, 1], "engram_max_ngram_size": 3, "engram_n_heads": 2, "engram_vocab_size": 11,
                 "engram_head_dim": 2, "engram_pad_token_id": 2, "engram_compressed_vocab_size": 30,
                 "vision_config": {"num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 2,
                    "intermediate_size": 3, "patch_size": 2, "downsample_ratio": 3, "min_pixels": 36})")
      .layers({0, 1}, {{"engram.wkv.weight", {80, 8}}, {"engram.q_weight", {4, 16}}, {"engram.k_weight", {4, 16}}})
      .layers({0}, {{"engram.embed.weight", {60, 2}}})
      .layers({1}, {{"engram.embed.weight", {120, 2}},
                    {"attn.compressor.wkv.weight", {8, 16}},
                    {"attn.compressor.wgate.weight", {8, 16}},
                    {"attn.compressor.norm.weight", {8}},
                    {"attn.indexer.wk.weight", {64, 8}},
                    {"attn.indexer.k_norm.weight", {64}},
                    {"attn.indexer.wq_b.weight", {128, 6}},
                    {"attn.indexer.weights_proj.weight", {2, 16}}})
      .tensors({{"norm1.weight", {8}},
                {"norm2.weight", {8}},
                {"attn.wqkv.weight", {24, 8}},
                {"attn.wqkv.bias", {24}},
                {"attn.wo.weight", {8, 8}},
                {"attn.wo.bias", {8}},
                {"mlp.w1.weight", {6, 8}},
                {"mlp.w2.weight", {8, 3}}},
               "vision.blocks.0.")
      .tensors({{"vision.patch_embed.proj.weight", {8, 12}},
                {"vision.patch_embed.proj.bias", {8}},
                {"vision.norm.weight", {8}},
                {"aligner.w1.weight", {16, 72}},
                {"aligner.w1.bias", {16}},
                {"aligner.w2.weight", {16, 16}},
                {"aligner.w2.bias", {16}},
                {"image_start", {16}},
                {"image_end", {16}},
                {"image_newline", {16}}})
      .renamed("model.", "");
}

families::LoadedSource load_deepseek(const Scratch& folder, const TinyModel& model) {
  model.write(folder.path());
  return families::load_checkpoint(folder.path(), {.projector = true});
}

TEST(DeepSeekV41, JoinsTheNgramTablesAndGivesEachHeadItsPrimeRows) {
  const Scratch folder;
  const TinyModel model = tiny_deepseek_v41();
  const TinyResult result = {load_deepseek(folder, model).model};
  EXPECT_EQ(result.key("ple.head_vocab_sizes"), "11,13,17,19,23,29,31,37");
  EXPECT_EQ(result.key("ple.head_offsets"), "0,11,24,41,60,83,112,143");
  EXPECT_EQ(result.key("attention.compress_ratios"), "0,2");
  std::vector<float> joined = model.values("layers.0.engram.embed.weight");
  for (const float value : model.values("layers.1.engram.embed.weight")) joined.push_back(value);
  EXPECT_EQ(result.view("per_layer_token_embd.weight").shape(), (Shape{180, 2}));
  EXPECT_EQ(result.values("per_layer_token_embd.weight"), joined);
}

// 2 * default_rng(10007 * layer).integers(0, (2**63 - 1) // 30 // 2, 3) + 1, from NumPy.
TEST(DeepSeekV41, HashesWithTheMultipliersThatNumpyDraws) {
  const Scratch folder;
  const Metadata metadata = load_deepseek(folder, tiny_deepseek_v41()).model.metadata;
  const std::vector<uint64_t> expected = {195831153846284571, 82944774388154193, 12597135164149933,
                                          253120922047154441, 15986433394620775, 118777194982298791};
  EXPECT_EQ(*metadata.find("deepseek41.ple.layer_multipliers"), Value(expected));
}

TEST(DeepSeekV41, GatesByTheProductOfBothWeights) {
  const Scratch folder;
  const TinyModel model = tiny_deepseek_v41();
  std::vector<float> product = model.values("layers.1.engram.q_weight");
  const std::vector<float> key = model.values("layers.1.engram.k_weight");
  for (size_t i = 0; i < key.size(); ++i) product[i] *= key[i];
  EXPECT_EQ(TinyResult{load_deepseek(folder, model).model}.values("blk.1.engram_gate.weight"), product);
}

TEST(DeepSeekV41, TowerHasItsGateFirstAndItsPatchesByColor) {
  const Scratch folder;
  const TinyModel model = tiny_deepseek_v41();
  const TinyResult tower = {*load_deepseek(folder, model).projector};
  EXPECT_EQ(tower.values("v.blk.0.ffn_gate.weight"), model.rows("vision.blocks.0.mlp.w1.weight", {0, 1, 2}));
  EXPECT_EQ(tower.values("v.blk.0.ffn_up.weight"), model.rows("vision.blocks.0.mlp.w1.weight", {3, 4, 5}));
  EXPECT_EQ(tower.view("v.patch_embd.weight").shape(), (Shape{8, 3, 2, 2}));
  EXPECT_EQ(tower.values("v.patch_embd.weight"), model.values("vision.patch_embed.proj.weight"));
}

TEST(DeepSeekV41, RefusesWhatWouldHashOrAttendOtherwise) {
  const std::pair<std::string_view, std::string_view> changes[] = {
      {R"("engram_compressed_vocab_size": 29)", "has 30 tokens once case and accents are ignored"},
      {R"("engram_vocab_size": 12)", "config.json implies [72, 2]"},
      {R"("engram_layer_ids": [1, 0])", "in rising order"},
      {R"("engram_max_ngram_size": 5)", "at most 4"},
      {R"("engram_n_heads": 17)", "at most 16"},
      {R"("engram_pad_token_id": 30)", "is no token"},
      {R"("compress_ratios": [1, 2])", "gives layer 0 no source"},
      {R"("compress_ratios": [0, 4])", "supports only 0, 1, 2"},
      {R"("kv_source_layer_ids": [2])", "should name layers"},
      {R"("candidate_source_layer_id": 0)", "is not among"},
      {R"("gate_temp": 2)", "gate_temp is 2"},
      {R"("rope_scaling": {"type": "yarn", "factor": 2, "attention_factor": 1.2})", "attention_factor is 1.2"},
  };
  for (const auto& change : changes) {
    const Scratch folder;
    EXPECT_THAT(error_of([&] { load_deepseek(folder, tiny_deepseek_v41().config(change.first)); }),
                HasSubstr(change.second));
  }
}

// From NumPy. The last bound makes it reject a quarter of its draws.
TEST(NumpyRandom, DrawsWhatNumpyDraws) {
  const auto six = [](uint32_t seed, uint64_t bound) {
    families::NumpyRandom random(seed);
    std::vector<uint64_t> numbers(6);
    for (uint64_t& number : numbers) number = random.below(bound);
    return numbers;
  };
  EXPECT_THAT(six(140098, 46539438283891), ElementsAre(33858405369630, 25755403400457, 15460673601360, 41309613242795,
                                                       25183878979268, 18758584732570));
  EXPECT_THAT(six(5, 6917529027641081857), ElementsAre(5568631092344608287, 5588953865617455548, 3564779527194444072,
                                                       1977039342899601836, 373067199206180440, 2825625255506439529));
}

// In the byte-level spelling, Ġ is a space, Ċ a line feed, Ã© is é, ï¬ģ the ligature fi, and Ìģ a lone accent. Ã and Â
// are halves of characters.
TEST(TokenClasses, IgnoreCaseAccentsLigaturesAndSpacesButNotBrokenCharacters) {
  const Scratch folder;
  folder.write("tokenizer.json", R"({"added_tokens": [{"id": 12, "content": "<｜E｜>"}, {"id": 13, "content": "<|e|>"}],
      "model": {"type": "BPE", "merges": [], "vocab": {"e": 0, "ĠE": 1, "Ã©Ċ": 2, "Ġ": 3, "ĊĊĠ": 4, "fi": 5, "ï¬ģ": 6,
                "Ã": 7, "Â": 8, "Ìģ": 9, "eĠĊe": 10, "eĠe": 11}}})");
  EXPECT_THAT(families::read_token_classes(folder / "tokenizer.json"),
              ElementsAre(0, 0, 0, 1, 1, 2, 2, 3, 4, 5, 6, 6, 7, 7));
}

class DeepSeekV4ExpertTable : public testing::Test {
 protected:
  // The table's entries in the GGUF.
  std::vector<int32_t> convert(Weight table, const std::string& type) const {
    const TinyModel model = deepseek_v4_blocks("DeepseekV4ForCausalLM")
                                .config(R"("num_hash_layers": 1)")
                                .tensors({{"hc_head_fn", {4, 64}}, {"hc_head_base", {4}}, {"hc_head_scale", {1}}});
    model.write(folder_.path());
    table.name = "layers.0.ffn.gate.tid2eid";
    std::vector<Weight> weights = {table};
    for (const auto& [name, tensor] : model.stored) weights.push_back(weight(name, tensor.shape, model.values(name)));
    write_safetensors(folder_ / "model.safetensors", weights);

    const Scratch output;
    const pipeline::Plan plan = pipeline::make_plan({folder_.path(), output / "out.gguf", {type}});
    EXPECT_NE(pipeline::resume_fingerprint(plan, 0), "");  // a longer run needs it for its journal
    pipeline::run_plan(plan, {});
    const io::GgufFile gguf = io::read_gguf(output / "out.gguf");
    const auto tensor = std::ranges::find(gguf.tensors, "blk.0.ffn_gate_tid2eid.weight", &io::GgufTensor::name);
    EXPECT_EQ(tensor->type, TensorType::I32);
    std::vector<int32_t> entries(64);
    std::memcpy(entries.data(), &contents(output / "out.gguf").at(gguf.bytes_of(*tensor).offset), 64 * sizeof(int32_t));
    return entries;
  }

  Scratch folder_;
};

TEST_F(DeepSeekV4ExpertTable, IsWrittenAsI32FromEitherWidthInAnyMix) {
  std::vector<int32_t> narrow(64);
  for (size_t i = 0; i < narrow.size(); ++i) narrow[i] = static_cast<int32_t>((i + i / 5) % 4);
  const std::vector<int64_t> wide(narrow.begin(), narrow.end());
  EXPECT_EQ(convert(raw_weight("", io::Dtype::I64, {32, 2}, wide), "q4_k_m"), narrow);
  EXPECT_EQ(convert(raw_weight("", io::Dtype::I32, {32, 2}, narrow), "bf16"), narrow);
}

TEST_F(DeepSeekV4ExpertTable, IsRefusedIfItHoldsNoIndices) {
  const Weight cast = weight("", {32, 2}, std::vector<float>(64), io::Dtype::BF16);
  EXPECT_THAT(error_of([&] { convert(cast, "bf16"); }), HasSubstr("should be a table of I32 or I64"));
  const Weight huge = raw_weight("", io::Dtype::I64, {32, 2}, std::vector<int64_t>(64, int64_t{1} << 32));
  EXPECT_THAT(error_of([&] { convert(huge, "bf16"); }), HasSubstr("which is no index"));
}

TEST(DeepSeekV41, SaysThatItHasNoChatTemplate) {
  const Scratch folder;
  EXPECT_THAT(texts_of(load_deepseek(folder, tiny_deepseek_v41()).notices),
              Contains(HasSubstr("has no chat template")));
}

}  // namespace
}  // namespace togguf::test
