#include <gmock/gmock.h>

#include "base/text.h"
#include "families/registry.h"
#include "io/checkpoint/weights.h"
#include "io/store/json_file.h"
#include "tensor/schemes/prequantized.h"
#include "tensor/source_tensor.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

TinyModel bert_sample(const std::string& prefix = "") {
  TinyModel model("BertModel");
  model.config(R"("max_position_embeddings": 10)")
      .tensors({{"word_embeddings.weight", {32, 16}, {"token_embd.weight"}},
                {"position_ids", {1, 10}},
                {"position_embeddings.weight", {10, 16}, {"position_embd.weight"}},
                {"token_type_embeddings.weight", {2, 16}, {"token_types.weight"}},
                {"LayerNorm.weight", {16}, {"token_embd_norm.weight"}},
                {"LayerNorm.bias", {16}, {"token_embd_norm.bias"}}},
               prefix + "embeddings.");
  for (const int i : {0, 1}) {
    model.tensors(biased({{"attention.self.query", {16, 16}, {"attn_q"}},
                          {"attention.self.key", {16, 16}, {"attn_k"}},
                          {"attention.self.value", {16, 16}, {"attn_v"}},
                          {"attention.output.dense", {16, 16}, {"attn_output"}},
                          {"intermediate.dense", {24, 16}, {"ffn_up"}},
                          {"attention.output.LayerNorm", {16}, {"attn_output_norm"}},
                          {"output.dense", {16, 24}, {"ffn_down"}},
                          {"output.LayerNorm", {16}, {"layer_output_norm"}}}),
                  fmt::format("{}encoder.layer.{}.", prefix, i), fmt::format("blk.{}.", i));
  }
  return model.tensors({{"pooler.dense.weight", {16, 16}}}, prefix).tensors({{"cls.predictions.bias", {32}}});
}

enum class NomicKind { dense, experts };

TinyModel nomic_sample(NomicKind kind) {
  TinyModel model("NomicBertModel");
  model.settings = {{"architectures", model.settings["architectures"]}};
  model
      .config(R"("n_embd": 16, "n_head": 2, "n_inner": 24, "n_layer": 2, "n_positions": 8192, "vocab_size": 30,
      "pad_vocab_size_multiple": 8)")
      .tensors({{"embeddings.word_embeddings.weight", {32, 16}, {"token_embd.weight"}},
                {"embeddings.token_type_embeddings.weight", {2, 16}, {"token_types.weight"}},
                {"emb_ln.weight", {16}, {"token_embd_norm.weight"}},
                {"emb_ln.bias", {16}, {"token_embd_norm.bias"}}})
      .layers({0, 1}, {{"attn.Wqkv.weight", {48, 16}, {"attn_qkv.weight"}},
                       {"attn.out_proj.weight", {16, 16}, {"attn_output.weight"}},
                       {"norm1.weight", {16}, {"attn_output_norm.weight"}},
                       {"norm1.bias", {16}, {"attn_output_norm.bias"}},
                       {"norm2.weight", {16}, {"layer_output_norm.weight"}},
                       {"norm2.bias", {16}, {"layer_output_norm.bias"}}});
  if (kind == NomicKind::experts) {
    model.config(R"("moe_every_n_layers": 2, "num_experts": 3, "moe_top_k": 2, "mlp_fc1_bias": true)")
        .layers({0}, {{"mlp.fc1.weight", {24, 16}, {"ffn_up.weight"}},
                      {"mlp.fc1.bias", {24}, {"ffn_up.bias"}},
                      {"mlp.fc2.weight", {16, 24}, {"ffn_down.weight"}}})
        .layers({1}, {{"mlp.router.layer.weight", {3, 16}, {"ffn_gate_inp.weight"}},
                      {"mlp.experts.mlp.w1", {72, 16}, {"ffn_up_exps.weight"}},
                      {"mlp.experts.mlp.w2", {72, 16}, {"ffn_down_exps.weight"}}});
  } else {
    model.layers({0, 1}, {{"mlp.fc11.weight", {24, 16}, {"ffn_up.weight"}},
                          {"mlp.fc12.weight", {24, 16}, {"ffn_gate.weight"}},
                          {"mlp.fc2.weight", {16, 24}, {"ffn_down.weight"}}});
  }
  return model.renamed("model.", "encoder.");
}

TinyModel embedding_gemma_sample() {
  return sample("gemma3").without("lm_head").renamed("model.", "").config(R"("architectures": ["Gemma3TextModel"],
      "use_bidirectional_attention": true, "sliding_window": 8)");
}

// A model with sentence-transformers' files. Module number i lives in the folder "i".
class SentenceRig {
 public:
  explicit SentenceRig(const TinyModel& model) { model.write(folder.path()); }

  SentenceRig& module(std::string_view type, std::string_view members = "") {
    modules_.push_back(
        fmt::format(R"({{"type": "sentence_transformers.models.{}", "path": "{}"}})", type, modules_.size()));
    folder.write(fmt::format("{}/config.json", modules_.size() - 1), fmt::format("{{{}}}", members));
    folder.write("modules.json", "[" + join(modules_) + "]");
    return *this;
  }

  SentenceRig& pooled(std::string_view members = R"("pooling_mode": "mean")") {
    return module("Transformer").module("Pooling", members);
  }

  SentenceRig& dense(uint64_t inputs, uint64_t outputs, std::string_view activation = "linear.Identity") {
    module("Dense", fmt::format(R"("in_features": {}, "out_features": {}, "bias": false,
        "activation_function": "torch.nn.modules.{}")",
                                inputs, outputs, activation));
    write_safetensors(folder / std::to_string(modules_.size() - 1) / "model.safetensors",
                      {weight("linear.weight", {outputs, inputs}, std::vector<float>(outputs * inputs, outputs))});
    return *this;
  }

  TinyResult convert() const {
    const Json config = io::load_json(folder / "config.json");
    TinyResult result;
    const families::Checkpoint source(folder.path(), config, logical_tensors(io::read_weights(folder.path()), config),
                                      result.notices);
    families::find_family(config).convert(source, result.model);
    return result;
  }

  std::string refusal() const {
    return error_of([this] { convert(); });
  }

  Scratch folder;

 private:
  std::vector<std::string> modules_;
};

TEST(EmbeddingFamily, WritesItsKeysAndPutsEachTensorWhereLlamaCppLooks) {
  const FamilySample samples[] = {
      {"bert",
       bert_sample(),
       {{"context_length", "10"}, {"attention.causal", "0"}, {"attention.layer_norm_epsilon", "1e-12"}}},
      {"bert",
       bert_sample("bert.").renamed("Norm.weight", "Norm.gamma").renamed("Norm.bias", "Norm.beta"),
       {{"block_count", "2"}}},
      {"nomic-bert",
       nomic_sample(NomicKind::dense),
       {{"context_length", "2048"}, {"rope.freq_base", "1000"}, {"feed_forward_length", "24"}}},
      {"nomic-bert-moe",
       nomic_sample(NomicKind::experts),
       {{"context_length", "512"}, {"expert_count", "3"}, {"expert_used_count", "2"}, {"moe_every_n_layers", "2"}}},
      {"gemma-embedding",
       embedding_gemma_sample(),
       {{"attention.sliding_window", "8"}, {"rope.freq_base_swa", "10000"}}},
      {"gemma3", embedding_gemma_sample().without_key("use_bidirectional_attention"), {{"block_count", "2"}}},
  };
  for (const FamilySample& each : samples) {
    SCOPED_TRACE(each.name);
    const TinyResult result = each.model.convert();
    EXPECT_EQ(result.model.metadata.architecture(), each.name);
    result.expect_keys(each.keys);
    TinyModel misshapen = each.model;
    for (const auto& [name, tensor] : each.model.stored) {
      if (tensor.targets.empty()) continue;
      EXPECT_EQ(result.view(*tensor.targets.begin()).pieces()[0].source->name, name);
      ++misshapen.stored[name].shape.back();
      EXPECT_THAT(misshapen.refusal(), HasSubstr(name + " has shape"));
      misshapen.stored[name] = tensor;
    }
  }
}

TEST(EmbeddingFamily, RefusesOptionsThatLlamaCppWouldIgnore) {
  const std::pair<TinyModel, std::map<std::string, std::string>> cases[] = {
      {bert_sample(),
       {{"hidden_act", R"("relu")"}, {"position_embedding_type", R"("relative_key")"}, {"is_decoder", "true"}}},
      {nomic_sample(NomicKind::dense),
       {{"prenorm", "true"},
        {"causal", "true"},
        {"use_rms_norm", "true"},
        {"rotary_emb_fraction", "0.5"},
        {"rotary_emb_interleaved", "true"},
        {"rotary_emb_scale_base", "512"},
        {"activation_function", R"("geglu")"},
        {"mlp_fc1_bias", "true"}}},
      {nomic_sample(NomicKind::experts),
       {{"activation_function", R"("swiglu")"}, {"moe_normalize_expert_weights", "true"}, {"moe_top_k", "4"}}},
      {embedding_gemma_sample(), {{"attention_bias", "true"}, {"attn_logit_softcapping", "50"}}},
  };
  for (const auto& [model, settings] : cases) {
    for (const auto& [key, value] : settings) {
      EXPECT_THAT(TinyModel(model).config(fmt::format(R"("{}": {})", key, value)).refusal(), HasSubstr(key + " is"));
    }
  }
}

TEST(Roberta, PositionsStartAfterThePaddingToken) {
  TinyModel model = bert_sample("roberta.").config(R"("architectures": ["XLMRobertaModel"], "pad_token_id": 2)");
  const TinyResult result = model.convert();
  EXPECT_EQ(result.key("context_length"), "7");
  EXPECT_EQ(result.values("position_embd.weight"),
            model.rows("roberta.embeddings.position_embeddings.weight", {3, 4, 5, 6, 7, 8, 9}));
  EXPECT_THAT(model.config(R"("pad_token_id": 9)").refusal(), HasSubstr("leaves no position"));
}

TEST(Classifier, BertRanksThroughItsPoolerAndSaysWhatLlamaCppLacks) {
  TinyModel model =
      bert_sample("bert.")
          .config(R"("architectures": ["BertForSequenceClassification"])")
          .tensors(biased({{"bert.pooler.dense", {16, 16}, {"cls"}}, {"classifier", {2, 16}, {"cls.output"}}}));
  const TinyResult result = model.convert();
  EXPECT_EQ(result.key("pooling_type"), "4");
  EXPECT_EQ(result.values("cls.weight"), model.values("bert.pooler.dense.weight"));
  EXPECT_EQ(result.values("cls.output.bias"), model.values("classifier.bias"));
  EXPECT_THAT(test::texts_of(result.notices), Contains(HasSubstr("token type")));
  EXPECT_THAT(test::texts_of(result.notices), Contains(HasSubstr("2 labels")));
  EXPECT_THAT(model.config(R"("id2label": {"0": "score"})").refusal(), HasSubstr("classifier.weight has shape"));
}

TEST(Classifier, Qwen3sOneScoreIsSetAgainstZero) {
  const TinyModel model = sample("qwen3")
                              .without("lm_head")
                              .config(R"("architectures": ["Qwen3ForSequenceClassification"], "num_labels": 1)")
                              .tensors({{"score.weight", {1, 16}}});
  std::vector<float> expected = model.values("score.weight");
  expected.resize(32);
  const TinyResult bare = model.convert();
  EXPECT_EQ(bare.values("cls.output.weight"), expected);
  EXPECT_FALSE(bare.model.metadata.has("tokenizer.chat_template.rerank"));
  const TinyResult named = TinyModel(model).config(R"("_name_or_path": "Qwen/Qwen3-Reranker-4B")").convert();
  EXPECT_TRUE(named.model.metadata.has("tokenizer.chat_template.rerank"));
}

TEST(EmbeddingFamily, ModernBertAndT5RefuseWhatTheirGraphsLack) {
  const std::pair<const char*, std::map<std::string, std::string>> cases[] = {
      {"ModernBertModel",
       {{"norm_bias", "true"},
        {"hidden_activation", R"("relu")"},
        {"layer_types", R"(["sliding_attention", "full_attention"])"},
        {"rope_scaling", R"({"type": "linear", "factor": 2})"}}},
      {"T5ForConditionalGeneration", {{"relative_attention_max_distance", "64"}, {"num_decoder_layers", "7"}}},
  };
  for (const auto& [name, settings] : cases) {
    for (const auto& [key, value] : settings) {
      EXPECT_THAT(TinyModel(name).config(fmt::format(R"("{}": {})", key, value)).refusal(), HasSubstr(key + " is"));
    }
  }
}

TEST(EmbeddingFamily, NomicReadsRopeInEverySpelling) {
  EXPECT_EQ(nomic_sample(NomicKind::dense).config(R"("rope_theta": 7)").convert().key("rope.freq_base"), "7");
  EXPECT_THAT(nomic_sample(NomicKind::dense).config(R"("rope_scaling": {"type": "linear", "factor": 2})").refusal(),
              HasSubstr("rope_scaling.type is"));
}

TEST(EmbeddingFamily, BertsExactGeluGivesANotice) {
  EXPECT_THAT(test::texts_of(bert_sample().convert().notices), Contains(HasSubstr("GELU in the tanh form")));
}

TEST(NomicExperts, TheSecondMatrixOfEachIsTransposed) {
  const TinyModel model = nomic_sample(NomicKind::experts);
  const std::vector<float> stored = model.values("encoder.layers.1.mlp.experts.mlp.w2");
  const std::vector<float> down = model.convert().values("blk.1.ffn_down_exps.weight");
  ASSERT_EQ(down.size(), stored.size());
  for (size_t i = 0; i < down.size(); ++i) EXPECT_EQ(down[i], stored[i / 384 * 384 + i % 24 * 16 + i % 384 / 24]);
}

TEST(NomicExperts, ABiasThatIsLostGivesANotice) {
  EXPECT_THAT(test::texts_of(
                  SentenceRig(nomic_sample(NomicKind::experts).tensors({{"encoder.layers.1.mlp.experts.bias", {16}}}))
                      .convert()
                      .notices),
              Contains(HasSubstr("experts.bias, which is not zero")));
}

TEST(SentenceModules, PoolingIsReadInEitherSpelling) {
  const auto pooling = [](std::string_view members) {
    return SentenceRig(bert_sample()).pooled(members).module("Normalize").convert().key("pooling_type");
  };
  EXPECT_EQ(pooling(R"("pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false)"), "1");
  EXPECT_EQ(pooling(R"("pooling_mode_cls_token": true)"), "2");
  EXPECT_EQ(pooling(R"("pooling_mode": "lasttoken")"), "3");
  EXPECT_EQ(pooling(R"("pooling_mode": ["cls"])"), "2");
}

TEST(SentenceModules, WhatTheFileCannotSayGivesANotice) {
  EXPECT_THAT(test::texts_of(SentenceRig(bert_sample()).convert().notices), Contains(HasSubstr("--pooling")));
  EXPECT_THAT(
      test::texts_of(
          SentenceRig(bert_sample()).pooled(R"("pooling_mode": "mean", "include_prompt": false)").convert().notices),
      Contains(HasSubstr("include_prompt")));
}

TEST(SentenceModules, EmbeddingGemmaKeepsItsDenseLayersInOrder) {
  SentenceRig rig(embedding_gemma_sample());
  const TinyResult result = rig.pooled().dense(16, 20).dense(20, 16).module("Normalize").convert();
  EXPECT_EQ(result.values("dense_2.weight"), std::vector<float>(320, 20));
  EXPECT_EQ(result.view("dense_3.weight").shape(), (Shape{16, 20}));
  EXPECT_EQ(result.key("dense_2_feat_out"), "20");
  EXPECT_EQ(result.key("dense_3_feat_in"), "20");
}

TEST(SentenceModules, ThoseThatLlamaCppWouldLeaveOutAreRefused) {
  const TinyModel bert = bert_sample();
  const TinyModel gemma = embedding_gemma_sample();
  EXPECT_THAT(SentenceRig(bert).pooled(R"("pooling_mode_max_tokens": true)").refusal(), HasSubstr("pools by [max]"));
  EXPECT_THAT(SentenceRig(bert).pooled(R"("pooling_mode": ["cls", "mean"])").refusal(), HasSubstr("[cls, mean]"));
  EXPECT_THAT(SentenceRig(bert).pooled().dense(16, 16).refusal(), HasSubstr("Dense module"));
  EXPECT_THAT(SentenceRig(gemma).pooled().module("LayerNorm").refusal(), HasSubstr("LayerNorm module"));
  EXPECT_THAT(SentenceRig(gemma).pooled().module("Normalize").dense(16, 16).refusal(), HasSubstr("Dense module"));
  EXPECT_THAT(SentenceRig(gemma).pooled().dense(16, 16, "activation.Tanh").refusal(), HasSubstr("activation_function"));
  EXPECT_THAT(SentenceRig(gemma).pooled().dense(16, 8).refusal(), HasSubstr("out_features is 8"));
}

TEST(SentenceModules, APathMayNotLeaveTheFolder) {
  const SentenceRig rig(bert_sample());
  rig.folder.write("modules.json",
                   R"([{"type": "Transformer", "path": ""}, {"type": "Pooling", "path": "a/../../b"}])");
  EXPECT_THAT(rig.refusal(), HasSubstr("leads out of the checkpoint's folder"));
}

}  // namespace
}  // namespace togguf::test
