#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "families/load.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

// What the blocks of Whisper's kind store, for one that is 10 wide.
TensorList whisper_block(bool key_bias) {
  const TensorList key = {{"layers.0.self_attn.k_proj", {10, 10}}};
  return biased({{"layers.0.self_attn_layer_norm", {10}},
                 {"layers.0.self_attn.q_proj", {10, 10}},
                 {"layers.0.self_attn.v_proj", {10, 10}},
                 {"layers.0.self_attn.out_proj", {10, 10}},
                 {"layers.0.final_layer_norm", {10}},
                 {"layers.0.fc1", {40, 10}},
                 {"layers.0.fc2", {10, 40}}}) +
         (key_bias ? biased(key) : TensorList{{"layers.0.self_attn.k_proj.weight", {10, 10}}});
}

TinyModel hearing(TinyModel model, std::string_view more_settings) {
  model.settings["audio_config"] = fmt::format(
      R"({{"encoder_layers": 1, "d_model": 10, "encoder_attention_heads": 2, "encoder_ffn_dim": 40, "num_mel_bins": 4{}}})",
      more_settings);
  return model;
}

TinyModel tiny_voxtral(std::string_view more_settings = "") {
  return hearing(sample("llama").wrapped("VoxtralForConditionalGeneration"), more_settings)
      .tensors(whisper_block(/*key_bias=*/false), "audio_tower.")
      .tensors(biased({{"conv1", {10, 4, 3}}, {"conv2", {10, 10, 3}}, {"layer_norm", {10}}}), "audio_tower.")
      .tensors({{"audio_tower.embed_positions.weight", {1500, 10}},
                {"multi_modal_projector.linear_1.weight", {16, 40}},
                {"multi_modal_projector.linear_2.weight", {16, 16}}});
}

TinyModel tiny_qwen3_asr(std::string_view more_settings = "") {
  return hearing(sample("qwen3").wrapped("Qwen3ASRForConditionalGeneration"),
                 fmt::format(R"(, "downsample_hidden_size": 2{})", more_settings))
      .tensors(whisper_block(/*key_bias=*/true), "model.audio_tower.")
      .tensors(
          biased({{"conv2d1", {2, 1, 3, 3}}, {"conv2d2", {2, 2, 3, 3}}, {"conv2d3", {2, 2, 3, 3}}, {"ln_post", {10}}}),
          "model.audio_tower.")
      .tensors({{"model.audio_tower.conv_out.weight", {10, 2}}})
      .tensors(biased({{"linear_1", {10, 10}}, {"linear_2", {16, 10}}}), "model.multi_modal_projector.");
}

// On disk, where the views find their weights.
struct HearingRig {
  explicit HearingRig(const TinyModel& model) { model.write(folder.path()); }

  families::LoadedSource load(bool projector = true) const {
    return families::load_checkpoint(folder.path(), {.projector = projector});
  }
  std::string refusal() const {
    return error_of([this] { load(); });
  }

  Scratch folder;
};

bool has_notice_of(const families::LoadedSource& loaded, std::string_view code) {
  return std::ranges::any_of(loaded.notices, [code](const Notice& notice) { return notice.code == code; });
}

TEST(AudioTower, IsLeftOutWithItsOwnNoticeUnlessAskedFor) {
  for (const TinyModel& model : {tiny_voxtral(), tiny_qwen3_asr()}) {
    const HearingRig rig(model);
    const families::LoadedSource text_alone = rig.load(/*projector=*/false);
    EXPECT_FALSE(text_alone.projector);
    EXPECT_TRUE(has_notice_of(text_alone, "audio-tower-not-asked-for"));
    EXPECT_FALSE(has_notice_of(text_alone, "vision-tower-unsupported"));
    EXPECT_FALSE(has_notice_of(rig.load(), "audio-tower-not-asked-for"));
  }
}

TEST(AudioTower, WritesTheKeysThatLlamaCppDemands) {
  TinyResult{HearingRig(tiny_voxtral()).load().projector.value()}.expect_keys({{"projector_type", "voxtral"},
                                                                               {"has_audio_encoder", "1"},
                                                                               {"has_vision_encoder", "absent"},
                                                                               {"audio.num_mel_bins", "4"},
                                                                               {"audio.projection_dim", "16"},
                                                                               {"audio.projector.stack_factor", "4"}});
}

TEST(AudioTower, ConvolutionsStayF32AndTheirBiasesSpreadOverTheOutput) {
  const TinyResult whisper = {HearingRig(tiny_voxtral()).load().projector.value()};
  const TinyResult qwen = {HearingRig(tiny_qwen3_asr()).load().projector.value()};
  EXPECT_EQ(whisper.view("a.conv1d.1.bias").shape(), Shape({10, 1}));
  EXPECT_EQ(qwen.view("a.conv2d.1.bias").shape(), Shape({2, 1, 1}));
  for (const TinyResult* result : {&whisper, &qwen}) {
    for (const families::ModelTensor& tensor : result->model.tensors) {
      const bool convolves = tensor.name.starts_with("a.conv1d.") || tensor.name.starts_with("a.conv2d.");
      EXPECT_EQ(tensor.fixed_type == TensorType::F32, convolves) << tensor.name;
    }
  }
}

TEST(AudioTower, QwenGetsATableOfSinesAndCosines) {
  const TinyResult projector = {HearingRig(tiny_qwen3_asr()).load().projector.value()};
  const std::vector<float> table = projector.values("a.position_embd.weight");
  ASSERT_EQ(table.size(), 13U * 10);
  const size_t last = table.size() - 10;
  EXPECT_FLOAT_EQ(table[last], std::sin(12.0F));
  EXPECT_FLOAT_EQ(table[last + 4], std::sin(12e-4F));
  EXPECT_FLOAT_EQ(table[last + 5], std::cos(12.0F));
}

TEST(AudioTower, RefusesOptionsThatLlamaCppWouldIgnore) {
  EXPECT_THAT(HearingRig(tiny_voxtral(R"(, "activation_function": "relu")")).refusal(),
              testing::HasSubstr("activation_function is"));
  EXPECT_THAT(HearingRig(tiny_voxtral().config(R"("projector_hidden_act": "silu")")).refusal(),
              testing::HasSubstr("projector_hidden_act is"));
  EXPECT_THAT(HearingRig(tiny_qwen3_asr(R"(, "n_window": 100)")).refusal(), testing::HasSubstr("n_window is 100"));
  const HearingRig rig(tiny_voxtral());
  for (const char* key : {"sampling_rate", "hop_length", "n_fft", "chunk_length", "feature_size"}) {
    rig.folder.write("preprocessor_config.json", fmt::format(R"({{"{}": 7}})", key));
    EXPECT_THAT(rig.refusal(), testing::HasSubstr(fmt::format("{} is 7", key)));
  }
}

TEST(AudioTower, ChatTemplatesKeepTheUsersTextWhereTheAudioIsMarked) {
  const auto template_of = [](const HearingRig& rig) {
    return std::string(rig.load().model.metadata.text("tokenizer.chat_template").value_or(""));
  };
  const HearingRig voxtral(tiny_voxtral());
  EXPECT_THAT(template_of(voxtral), testing::HasSubstr("[INST]{{ message.content }}[/INST]"));
  voxtral.folder.write("chat_template.jinja", "own");
  EXPECT_EQ(template_of(voxtral), "own");

  const HearingRig qwen(tiny_qwen3_asr());
  qwen.folder.write("chat_template.jinja", "audio alone");
  EXPECT_THAT(template_of(qwen), testing::HasSubstr("message.content"));
}

TEST(AudioTower, OneThatCannotBeConvertedIsNamedInTheRefusal) {
  EXPECT_THAT(HearingRig(sample("gemma3n").tensors({{"model.audio_tower.norm.weight", {4}}})).refusal(),
              testing::HasSubstr("audio tower of a gemma3n model"));
}

}  // namespace
}  // namespace togguf::test
