#include <gmock/gmock.h>

#include <algorithm>

#include "base/text.h"
#include "families/projector.h"
#include "families/registry.h"
#include "io/checkpoint/weights.h"
#include "tensor/schemes/prequantized.h"
#include "tensor/source_tensor.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

using testing::Contains;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr std::string_view kColorSettings = R"("image_mean": [0.25, 0.5, 0.75], "image_std": 0.5)";

// A sample on disk, whose config and tensors can then be changed in memory.
class TowerRig {
 public:
  explicit TowerRig(std::string_view name) : TowerRig(tower_sample(name)) {}
  explicit TowerRig(const TowerSample& sample) : model(sample.model) {
    model.settings["vision_config"] = "{" + sample.vision + "}";
    model.write(folder.path());
    set_processor(kColorSettings);
    tensors = logical_tensors(io::read_weights(folder.path()), Json());
  }

  void set_processor(std::string_view members) const {
    folder.write("preprocessor_config.json", fmt::format("{{{}}}", members));
  }

  // Merges members into the config itself, or into one of its objects.
  TowerRig& change(const std::string& object, std::string_view members) {
    if (object.empty()) {
      model.config(members);
      return *this;
    }
    TinyModel inner = model;
    inner.settings.clear();
    const std::string& before = model.settings.at(object);
    inner.config(before.substr(1, before.size() - 2)).config(members);
    model.settings[object] = text_of(inner);
    return *this;
  }

  families::LoadedSource load(bool projector = true) const {
    const Json config = Json::parse(text_of(model), "config.json");
    families::LoadedSource loaded;
    const families::Checkpoint source(folder.path(), config, tensors, loaded.notices);
    families::find_family(config).convert(source, loaded.model);
    loaded.model.metadata.set("tokenizer.ggml.tokens", tokens);
    families::convert_towers(source, projector, loaded);
    source.require_all_used("tiny");
    return loaded;
  }

  TinyResult projector() const { return {load().projector.value()}; }
  std::string refusal() const {
    return error_of([this] { load(); });
  }

  Scratch folder;
  TinyModel model;
  families::Checkpoint::Tensors tensors;
  std::vector<std::string> tokens = {"a", "b", "[IMG_BREAK]"};

 private:
  static std::string text_of(const TinyModel& tiny) {
    std::vector<std::string> members;
    members.reserve(tiny.settings.size());
    for (const auto& [key, value] : tiny.settings) members.push_back(fmt::format(R"("{}": {})", key, value));
    return "{" + join(members) + "}";
  }
};

bool is_in_projector(const TinyModel::Tensor& tensor) {
  return std::ranges::any_of(tensor.targets,
                             [](auto& name) { return name.starts_with("v.") || name.starts_with("mm."); });
}

TEST(EveryTower, WritesItsKeysAndPutsEachTensorWhereLlamaCppLooks) {
  for (const TowerSample& sample : tower_samples()) {
    SCOPED_TRACE(sample.name);
    const families::LoadedSource loaded = TowerRig(sample).load();
    EXPECT_EQ(loaded.projector->metadata.text("general.type"), "mmproj");
    const TinyResult projector = {*loaded.projector};
    projector.expect_keys(sample.projector_keys);
    projector.expect_keys({{"has_vision_encoder", "1"},
                           {"vision.block_count", "1"},
                           {"vision.projection_dim", "16"},
                           {"vision.patch_size", "2"},
                           {"vision.attention.head_count", "2"},
                           {"vision.image_mean", "0.25,0.5,0.75"},
                           {"vision.image_std", "0.5,0.5,0.5"}});
    TinyResult{loaded.model}.expect_keys(sample.language_keys);

    std::map<std::string, std::set<std::string>> targets;
    for (const families::Model* model : {&loaded.model, &*loaded.projector}) {
      for (const families::ModelTensor& tensor : model->tensors) {
        for (const Piece& piece : tensor.view.pieces()) targets[piece.source->name].insert(tensor.name);
      }
    }
    targets["model.embed_tokens.weight"].erase("v.token_embd.img_break");
    for (const auto& [name, tensor] : sample.model.stored) EXPECT_EQ(targets[name], tensor.targets) << name;
  }
}

TEST(EveryTower, IsLeftOutWithANoticeUnlessAskedFor) {
  for (const TowerSample& sample : tower_samples()) {
    const families::LoadedSource loaded = families::load_checkpoint(TowerRig(sample).folder.path(), {});
    EXPECT_FALSE(loaded.projector) << sample.name;
    EXPECT_THAT(loaded.notices, Contains(testing::Field(&Notice::code, "vision-tower-left-out"))) << sample.name;
  }
}

TEST(EveryTower, RefusesAMisshapenOrUnknownTensorByName) {
  for (const TowerSample& sample : tower_samples()) {
    TowerRig rig(sample);
    std::string last;
    for (const auto& [name, tensor] : sample.model.stored) {
      const bool repeats = name.find("sam_model.blocks.") != name.npos && name.find("blocks.2.") == name.npos;
      if (!is_in_projector(tensor) || repeats) continue;
      Shape shape = tensor.shape;
      ++shape.back();
      const View before = rig.tensors[name];
      rig.tensors[name] = View::of(before.pieces()[0].source, shape);
      EXPECT_THAT(rig.refusal(), HasSubstr(name + " has shape"));
      rig.tensors[last = name] = before;
    }
    rig.tensors[last + "_scale"] = rig.tensors.at(last);
    EXPECT_THAT(rig.refusal(), HasSubstr(last + "_scale has no place"));
  }
}

// Anything but an Error, such as a failed allocation or a division by zero, fails this.
TEST(EveryTower, SurvivesAnyValueOfAnyKey) {
  for (const TowerSample& sample : tower_samples()) {
    TowerRig rig(sample);
    const Json vision = Json::parse("{" + sample.vision + "}", "");
    size_t refused = 0;
    for (const auto& [key, value] : vision.members()) {
      for (const char* absurd : {"0", "1073741824", "NaN", "[]"}) {
        refused += rig.change("vision_config", fmt::format(R"("{}": {})", key, absurd)).refusal().empty() ? 0 : 1;
      }
      rig.change("vision_config", fmt::format(R"("{}": {})", key, value.dump()));
    }
    EXPECT_GT(refused, vision.size()) << sample.name;
  }
}

TEST(Tower, RefusesOptionsThatLlamaCppWouldIgnore) {
  struct Case {
    std::vector<std::string> samples;
    const char* object;
    const char* members;
    const char* expected;
  };
  constexpr const char* kVision = "vision_config";
  const Case cases[] = {
      {{"gemma3", "lfm2_vl", "mistral3", "qwen2_5_vl", "qwen3_vl", "glm_ocr", "llama4"},
       kVision,
       R"("hidden_act": "relu")",
       "\"relu\""},
      {{"gemma4", "mistral3", "qwen2_5_vl", "qwen3_5", "glm_ocr", "llama4"},
       kVision,
       R"("rope_parameters": {"rope_theta": 5})",
       "rope_theta is 5"},
      {{"mistral3", "llama4"}, kVision, R"("rope_theta": 5)", "rope_theta is 5"},
      {{"qwen2_5_vl", "qwen3_vl", "glm_ocr"}, kVision, R"("spatial_merge_size": 4)", "spatial_merge_size is 4"},
      {{"qwen2_5_vl"}, kVision, R"("temporal_patch_size": 1)", "temporal_patch_size is 1"},
      {{"qwen2_5_vl"}, kVision, R"("window_size": 56)", "window_size is 56"},
      {{"qwen2_5_vl"}, kVision, R"("num_hidden_layers": 3, "fullatt_block_indexes": [0, 2])", "every Nth block"},
      {{"qwen2_5_vl", "gemma3"}, kVision, R"("intermediate_size": 8)", "differ from hidden_size"},
      {{"qwen3_vl"}, kVision, R"("deepstack_visual_indexes": [0, 0])", "distinct blocks"},
      {{"qwen3_vl"}, kVision, R"("deepstack_visual_indexes": [1])", "distinct blocks"},
      {{"qwen3_vl"}, kVision, R"("deepstack_visual_indexes": [0, 1, 2])", "less than the number of deepstack"},
      {{"qwen3_vl"}, kVision, R"("num_position_embeddings": 8)", "square number"},
      {{"qwen3_vl"}, kVision, R"("out_hidden_size": 8)", "out_hidden_size is 8"},
      {{"gemma3"}, kVision, R"("num_channels": 1)", "num_channels is 1"},
      {{"gemma3"}, "", R"("mm_tokens_per_image": 9)", "does not divide"},
      {{"gemma4"}, kVision, R"("num_key_value_heads": 1)", "num_key_value_heads is 1"},
      {{"gemma4", "mistral3"}, kVision, R"("head_dim": 2)", "head_dim is 2"},
      {{"llama4"}, kVision, R"("pixel_shuffle_ratio": 0.4)", "1 over a divisor of 4"},
      {{"mistral3"}, "", R"("vision_feature_layer": -2)", "vision_feature_layer is -2"},
      {{"mistral3", "lfm2_vl"}, "", R"("projector_hidden_act": "silu")", "projector_hidden_act is"},
      {{"llava"}, kVision, R"("model_type": "clip_vision_model")", "computes CLIP wrongly"},
      {{"llava", "granite4_vision"}, "", R"("vision_feature_select_strategy": "default")", "select_strategy is"},
      {{"llava"}, "", R"("vision_feature_layer": [1, -1])", "rising order"},
      {{"llava"}, "", R"("vision_feature_layer": -2)", "one of 1 blocks"},
      {{"llava", "idefics3", "cohere2_vision", "granite4_vision"},
       "text_config",
       R"("model_type": "gemma")",
       "model_type is"},
      {{"idefics3"}, "", R"("scale_factor": 3)", "does not divide the 4 patches"},
      {{"qwen2_vl"}, kVision, R"("mlp_ratio": 1)", "mlp_ratio is 1"},
      {{"granite4_vision"}, "", R"("downsample_rate": "1/4")", "downsample_rate is"},
      {{"granite4_vision"}, "", R"("spatial_target_layers": [1])", "no other projector"},
      {{"granite4_vision"}, "", R"("spatial_target_layers": [])", "a projector at layer 0"},
      {{"granite4_vision"}, "", R"("image_grid_pinpoints": [[8, 12]])", "two multiples"},
      {{"granite4_vision"}, "qformer_config", R"("num_hidden_layers": 2)", "num_hidden_layers is 2"},
      {{"granite4_vision"}, kVision, R"("layer_norm_eps": 0.5)", "layer_norm_eps is 0.5"},
      {{"nemotron_vl"}, "", R"("ps_version": "v1")", "ps_version is"},
      {{"deepseek_ocr"}, kVision, R"("image_size": 512)", "image_size is 512"},
      {{"deepseek_ocr"}, "", R"("tile_tag": "1D")", "tile_tag is"},
      {{"deepseek_ocr"}, "", R"("use_mla": true)", "use_mla is true"},
      {{"deepseek_ocr"}, "", R"("rope_theta": 500)", "rope_theta of 10000"},
  };
  for (const Case& each : cases) {
    for (const std::string& name : each.samples) {
      EXPECT_THAT(TowerRig(name).change(each.object, each.members).refusal(), HasSubstr(each.expected)) << name;
    }
  }
}

TEST(Tower, MmprojNeedsATowerThatCanBeConverted) {
  const auto refusal = [](const TinyModel& model) {
    const Scratch folder;
    model.write(folder.path());
    return error_of([&] { families::load_checkpoint(folder.path(), {.projector = true}); });
  };
  EXPECT_THAT(refusal(sample("gemma3")), HasSubstr("[no-vision-tower]"));
  EXPECT_THAT(refusal(sample("gemma3n").tensors({{"model.vision_tower.stem.weight", {4}}})),
              HasSubstr("tower of a gemma3n model"));
}

TEST(Tower, AnAudioTowerIsLeftOutWithANotice) {
  for (const bool projector : {false, true}) {
    EXPECT_THAT(test::texts_of(TowerRig("gemma4").load(projector).notices),
                Contains(HasSubstr("audio tower was left out")));
  }
}

TEST(Tower, ColorsComeFromEitherProcessorFile) {
  const TowerRig rig("gemma3");
  rig.set_processor(fmt::format(R"({}, "do_normalize": false)", kColorSettings));
  rig.projector().expect_keys({{"vision.image_mean", "0,0,0"}, {"vision.image_std", "1,1,1"}});
  rig.set_processor(fmt::format(R"({}, "rescale_factor": 1)", kColorSettings));
  EXPECT_THAT(rig.refusal(), HasSubstr("rescale_factor is 1"));
  rig.set_processor(R"("image_mean": [1, 2], "image_std": 1)");
  EXPECT_THAT(rig.refusal(), HasSubstr("image_mean should hold 3"));
  rig.folder.write("processor_config.json", R"({"image_processor": {"image_mean": 2, "image_std": [3, 4, 5]}})");
  rig.projector().expect_keys({{"vision.image_mean", "2,2,2"}, {"vision.image_std", "3,4,5"}});

  const TowerRig nemotron("nemotron_vl");
  nemotron.set_processor(R"("norm_mean": [1, 2, 3], "norm_std": [4, 5, 6])");
  nemotron.projector().expect_keys({{"vision.image_mean", "1,2,3"}, {"vision.image_std", "4,5,6"}});
}

TEST(Tower, TilingFollowsTheImageProcessor) {
  const auto rig_with = [](const TowerRig& rig, std::string_view members) {
    rig.set_processor(fmt::format("{}, {}", kColorSettings, members));
    return &rig;
  };
  const TowerRig idefics("idefics3");
  EXPECT_EQ(rig_with(idefics, R"("size": {"longest_edge": 24})")->projector().key("vision.preproc_image_size"), "24");
  EXPECT_EQ(rig_with(idefics, R"("do_image_splitting": false)")->projector().key("vision.preproc_image_size"), "8");
  EXPECT_THAT(rig_with(idefics, R"("max_image_size": {"longest_edge": 4})")->refusal(), HasSubstr("image_size, 8"));
  const TowerRig cohere("cohere2_vision");
  EXPECT_EQ(rig_with(cohere, R"("crop_to_patches": false)")->projector().key("vision.preproc_max_tiles"), "1");
  EXPECT_THAT(rig_with(cohere, R"("size": {"height": 8, "width": 4})")->refusal(), HasSubstr("image_size, 8"));
}

TEST(Tower, QuickGeluIsTheAbsenceOfBothKeys) {
  TowerRig("gemma3")
      .change("vision_config", R"("hidden_act": "quick_gelu")")
      .projector()
      .expect_keys({{"use_gelu", "absent"}, {"use_silu", "absent"}});
}

TEST(Tower, SiglipConvertsWithoutItsInnerPrefixToo) {
  TowerSample sample = tower_sample("gemma3");
  sample.model.renamed("vision_tower.vision_model.", "model.vision_tower.").renamed("multi_", "model.multi_");
  EXPECT_EQ(TowerRig(sample).projector().model.tensors.size(), TowerRig("gemma3").projector().model.tensors.size());
}

TEST(TowerRepack, QwenSplitsTheFramesAndTheFusedProjection) {
  const TowerRig rig("qwen2_5_vl");
  const TinyResult projector = rig.projector();
  const std::vector<float> frames = rig.model.values("visual.patch_embed.proj.weight");
  const std::vector<float> first = projector.values("v.patch_embd.weight");
  const std::vector<float> second = projector.values("v.patch_embd.weight.1");
  ASSERT_EQ(first.size() * 2, frames.size());
  for (size_t i = 0; i < first.size(); ++i) {
    EXPECT_EQ(first[i], frames[i / 4 * 8 + i % 4]);
    EXPECT_EQ(second[i], frames[i / 4 * 8 + 4 + i % 4]);
  }
  for (const std::string kind : {"weight", "bias"}) {
    EXPECT_EQ(projector.values("v.blk.0.attn_k." + kind),
              rig.model.rows("visual.blocks.0.attn.qkv." + kind, {8, 9, 10, 11, 12, 13, 14, 15}));
  }
}

TEST(TowerRepack, AFlattenedPatchPutsItsColorsFirst) {
  const TowerRig rig("gemma4");
  const std::vector<float> stored = rig.model.values("model.vision_tower.patch_embedder.input_proj.weight");
  const std::vector<float> kernel = rig.projector().values("v.patch_embd.weight");
  ASSERT_EQ(kernel.size(), stored.size());
  for (size_t i = 0; i < kernel.size(); ++i) EXPECT_EQ(kernel[i], stored[i / 12 * 12 + i % 4 * 3 + i % 12 / 4]);
}

TEST(TowerRepack, PixtralInterleavesItsHeadsAndCopiesTheBreakToken) {
  TowerRig rig("mistral3");
  const TinyResult projector = rig.projector();
  EXPECT_EQ(projector.values("v.blk.0.attn_k.weight"),
            rig.model.rows("vision_tower.transformer.layers.0.attention.k_proj.weight",
                           {0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15}));
  EXPECT_EQ(projector.values("v.token_embd.img_break"), rig.model.rows("model.embed_tokens.weight", {2}));
  rig.tokens.pop_back();
  EXPECT_THAT(rig.refusal(), HasSubstr("no [IMG_BREAK]"));
}

TEST(TowerRepack, GemmaAddsOneToItsProjectorsNorm) {
  const TowerRig rig("gemma3");
  EXPECT_EQ(rig.projector().values("mm.soft_emb_norm.weight")[3],
            rig.model.values("multi_modal_projector.mm_soft_emb_norm.weight")[3] + 1);
}

TEST(TowerRepack, GlmSeparatesThePairsOfOnlyTheRotaryPart) {
  const TowerRig rig("glm_ocr");
  EXPECT_EQ(
      TinyResult{rig.load().model}.values("blk.0.attn_q.weight"),
      rig.model.rows("model.layers.0.self_attn.q_proj.weight", {0, 2, 4, 1, 3, 5, 6, 7, 8, 10, 12, 9, 11, 13, 14, 15}));
}

TEST(TowerRepack, Lfm2GetsZerosForBiasesAndOnlyItsStoredBlocks) {
  TowerSample sample = tower_sample("lfm2_vl");
  sample.model.without("linear_1.bias").without("linear_2.bias").without("projector.layer_norm").config(R"(
      "projector_bias": false, "projector_use_layernorm": false, "vision_feature_layer": -2)");
  const TinyResult projector = TowerRig(sample).change("vision_config", R"("num_hidden_layers": 2)").projector();
  EXPECT_EQ(projector.values("mm.1.bias"), std::vector<float>(10, 0));
  EXPECT_EQ(projector.values("mm.2.bias"), std::vector<float>(16, 0));
  projector.expect_keys({{"vision.block_count", "1"}});
}

TEST(TowerRepack, KimiVlsAxesArePartedAndItsPositionsListed) {
  TinyModel model = sample("deepseek_v3").wrapped("KimiVLForConditionalGeneration");
  model
      .tensors(biased({{"norm0", {8}},
                       {"norm1", {8}},
                       {"wqkv", {24, 8}},
                       {"wo", {8, 8}},
                       {"mlp.fc0", {12, 8}},
                       {"mlp.fc1", {8, 12}}}),
               "vision_tower.encoder.blocks.0.")
      .tensors(biased({{"patch_embed.proj", {8, 3, 2, 2}}, {"encoder.final_layernorm", {8}}}), "vision_tower.")
      .tensors({{"vision_tower.patch_embed.pos_emb.weight", {3, 3, 8}}})
      .tensors(biased({{"pre_norm", {8}}, {"linear_1", {32, 32}}, {"linear_2", {16, 32}}}), "multi_modal_projector.");
  const TowerRig rig(TowerSample{.model = model, .vision = R"("hidden_size": 8, "intermediate_size": 12,
      "num_hidden_layers": 1, "num_attention_heads": 1, "patch_size": 2, "init_pos_emb_height": 3,
      "init_pos_emb_width": 3)"});
  const TinyResult projector = rig.projector();
  const std::vector<int> order = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23};
  EXPECT_EQ(projector.values("v.blk.0.attn_qkv.weight"),
            model.rows("vision_tower.encoder.blocks.0.wqkv.weight", order));
  EXPECT_EQ(projector.view("v.position_embd.weight").shape(), (Shape{9, 8}));
}

TEST(TowerRepack, RadiosPositionsAreResizedWithTheirCornersInPlace) {
  const std::string name = "vision_model.radio_model.model.patch_generator.pos_embed";
  TowerSample sample = tower_sample("nemotron_vl");
  sample.model.stored.at(name).shape = {1, 25, 8};
  const std::vector<float> stored = sample.model.values(name);
  const std::vector<float> resized = TowerRig(sample).projector().values("v.position_embd.weight");
  const auto at = [&stored](int y, int x) { return stored[(y * 5 + x) * 8]; };
  ASSERT_EQ(resized.size(), 16U * 8);
  // Cell (1, 2) of 4 lies at (4/3, 8/3) of 5.
  const float between = (2 * at(1, 2) + 4 * at(1, 3) + at(2, 2) + 2 * at(2, 3)) / 9;
  EXPECT_THAT((std::vector{resized[0], resized[6 * 8], resized[15 * 8]}),
              Pointwise(FloatNear(1e-6F), {at(0, 0), between, at(4, 4)}));
}

}  // namespace
}  // namespace togguf::test
