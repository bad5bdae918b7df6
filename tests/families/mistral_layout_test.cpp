#include "families/saved/mistral_layout.h"

#include <gmock/gmock.h>

#include "tests/families/tokenizer/tokenizer_folder.h"
#include "tests/support/view_values.h"

namespace togguf::test {
namespace {

constexpr std::string_view kMistralSizes = R"("dim": 8, "n_layers": 1, "hidden_dim": 16, "n_heads": 2, "n_kv_heads": 1,
    "norm_eps": 1e-5, "vocab_size": 32, "rope_theta": 100)";

Json translated_params(std::string_view more) {
  const Scratch scratch;
  scratch.write("params.json", fmt::format("{{{}, {}}}", kMistralSizes, more));
  return families::load_checkpoint_config(scratch.path());
}

TEST(MistralLayout, ParamsBecomeTransformersConfigOrAreRefused) {
  const Json config = translated_params(R"("sliding_window": null)");
  EXPECT_EQ(config.get<std::string>("model_type"), "mistral");
  EXPECT_EQ(config.get<uint32_t>("head_dim"), 4U);
  EXPECT_TRUE(config.has_null("sliding_window"));
  EXPECT_THAT(error_of([] { translated_params(R"("kv_lora_rank": 8)"); }), HasSubstr("transformers' layout"));
  EXPECT_THAT(error_of([] { translated_params(R"("quantization": {"qformat_weight": "int3"})"); }), HasSubstr("int3"));
}

TEST(MistralLayout, NamesChangeAndRowsThatTurnTogetherMoveApart) {
  const View rows = View::constant({0, 1, 2, 3}).reshape({4, 1});
  families::Checkpoint::Tensors tensors = {{"tok_embeddings.weight", rows},
                                           {"layers.0.attention.wk.weight", rows},
                                           {"layers.0.attention.indexer.wk.weight", rows},
                                           {"layers.0.experts.3.w3.weight", rows}};
  families::translate_mistral_tensors(tensors, translated_params(R"("head_dim": 4)"));
  EXPECT_THAT(view_values(tensors.at("model.layers.0.self_attn.k_proj.weight")), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(view_values(tensors.at("model.layers.0.self_attn.indexer.wk.weight")), ElementsAre(0, 1, 2, 3));
  EXPECT_TRUE(tensors.contains("model.layers.0.mlp.experts.3.up_proj.weight"));
}

TEST(MistralLayout, MixtralKeepsTheNamesOfItsExperts) {
  const Json config = translated_params(R"("moe": {"num_experts": 8, "num_experts_per_tok": 2})");
  EXPECT_EQ(config.get<std::string>("model_type"), "mixtral");
  EXPECT_EQ(config.get<uint32_t>("num_local_experts"), 8U);
  const View row = View::constant({0});
  families::Checkpoint::Tensors tensors = {{"tok_embeddings.weight", row},
                                           {"layers.0.feed_forward.gate.weight", row},
                                           {"layers.0.feed_forward.experts.3.w3.weight", row}};
  families::translate_mistral_tensors(tensors, config);
  EXPECT_TRUE(tensors.contains("model.layers.0.block_sparse_moe.gate.weight"));
  EXPECT_TRUE(tensors.contains("model.layers.0.block_sparse_moe.experts.3.w3.weight"));
}

TEST(MistralLayout, ASentencePieceModelIsFoundUnderItsVersion) {
  TokenizerFolder folder;
  folder.write("tokenizer.model.v3", "");
  EXPECT_THAT(folder.refusal(), HasSubstr("tokenizer.model.v3: "));
}

TEST(MistralLayout, TekkenPutsItsSpecialTokensFirstAndLeavesUnusedRanksOut) {
  TokenizerFolder folder;
  folder.pre_tokenizer = "tekken";
  const auto write = [&](int size) {
    folder.write("tekken.json", fmt::format(R"({{
        "config": {{"pattern": ".", "default_vocab_size": {}, "default_num_special_tokens": 3}},
        "special_tokens": [{{"rank": 0, "token_str": "<unk>"}}, {{"rank": 1, "token_str": "<s>"}}],
        "vocab": [{{"rank": 0, "token_bytes": "YQ=="}}, {{"rank": 1, "token_bytes": "Yg=="}},
                  {{"rank": 2, "token_bytes": "YWI="}}, {{"rank": 3, "token_bytes": "YmE="}}]}})",
                                            size));
  };
  write(6);
  folder.convert();
  EXPECT_THAT(folder.keys.find("tokenizer.ggml.tokens")->texts(),
              ElementsAre("<unk>", "<s>", "<SPECIAL_2>", "a", "b", "ab"));
  EXPECT_THAT(folder.keys.find("tokenizer.ggml.merges")->texts(), ElementsAre("a b"));
  write(8);
  EXPECT_THAT(folder.refusal(), HasSubstr("has 4 ranks"));
}

}  // namespace
}  // namespace togguf::test
