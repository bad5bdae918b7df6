// Checkpoints as trainers save them give the model of a clean one.

#include <gmock/gmock.h>

#include <functional>

#include "base/text.h"
#include "families/load.h"
#include "families/registry.h"
#include "families/saved/mlx_adapter.h"
#include "families/saved/wrappers.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"
#include "tests/support/view_values.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

auto includes_code(const char* code) { return Contains(Field(&Notice::code, code)); }

// A sample's folder, whose tensors a test may change before it is loaded.
class Resaved : public Scratch {
 public:
  struct Tensor {
    Shape shape;
    std::vector<float> values;
  };

  explicit Resaved(const TinyModel& model) {
    model.write(path());
    for (const auto& [name, tensor] : model.stored) tensors[name] = {tensor.shape, model.values(name)};
  }

  void rename(std::string_view from, std::string_view to) {
    for (auto& [name, tensor] : std::exchange(tensors, {})) tensors[replace_all("^" + name, from, to)] = tensor;
    for (auto& [name, tensor] : std::exchange(tensors, {})) tensors[replace_all(name, "^", "")] = tensor;
  }

  // Each "MODULE.N.projection.KIND" becomes a part of the tensor that `stacked(MODULE, projection.KIND)` names.
  void stack_experts(const std::function<std::string(const std::string&, const std::string&)>& stacked) {
    for (auto& [name, tensor] : std::exchange(tensors, {})) {
      const size_t at = name.find(".experts.");
      if (at == std::string::npos || std::isdigit(name[at + 9]) == 0) {
        tensors[name] = tensor;
        continue;
      }
      Tensor& stack = tensors[stacked(name.substr(0, at), name.substr(at + 11))];
      stack.values.insert(stack.values.end(), tensor.values.begin(), tensor.values.end());
      stack.shape = {stack.values.size() / tensor.values.size(), tensor.shape[0], tensor.shape[1]};
    }
  }

  // Puts a view of a tensor under another name.
  void derive(const std::string& name, const std::string& from, const std::function<View(const View&)>& change) {
    const View view = change(View::constant(tensors.at(from).values).reshape(tensors.at(from).shape));
    tensors[name] = {view.shape(), view_values(view)};
  }

  TinyResult load() const {
    std::vector<Weight> weights;
    weights.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) weights.push_back(weight(name, tensor.shape, tensor.values));
    write_safetensors(path() / "model.safetensors", weights);
    families::LoadedSource loaded = families::load_checkpoint(path(), {});
    return {std::move(loaded.model), std::move(loaded.notices)};
  }

  std::string refusal() const {
    return error_of([this] { load(); });
  }

  // Returns the notices.
  Notices expect_model_of(const TinyModel& clean) const {
    const TinyResult expected = clean.convert();
    const TinyResult found = load();
    EXPECT_EQ(found.model.tensors.size(), expected.model.tensors.size());
    for (const families::ModelTensor& tensor : expected.model.tensors) {
      EXPECT_EQ(found.view(tensor.name).shape(), tensor.view.shape()) << tensor.name;
      EXPECT_TRUE(found.values(tensor.name) == view_values(tensor.view)) << tensor.name;
    }
    return found.notices;
  }

  std::map<std::string, Tensor> tensors;
};

TEST(Wrappers, AreUndoneAnywhereInANameAndSaidToBe) {
  using Renamings = std::vector<std::pair<const char*, const char*>>;
  const Renamings cases[] = {
      {{"^", "module._orig_mod."}},
      {{"^model.", "model._orig_mod."}},
      {{".self_attn.", "._fsdp_wrapped_module._checkpoint_wrapped_module.self_attn."}},
      {{"^", "pretrained_model.base_model.model."}, {"q_proj.", "q_proj.base_layer."}},
      {{"^", "_forward_module.model."}},
      {{"^", "agent.policy."}},
      {{"lm_head.", "lm_head.0."}},
      {{"^model.", "model.language_model.language_model.language_model."}},
  };
  const TinyModel clean = sample("llama");
  for (const Renamings& renamings : cases) {
    SCOPED_TRACE(renamings[0].second);
    Resaved folder(clean);
    for (const auto& [from, to] : renamings) folder.rename(from, to);
    EXPECT_THAT(folder.expect_model_of(clean), includes_code("wrappers-undone"));
  }
  EXPECT_THAT(Resaved(clean).load().notices, Not(includes_code("wrappers-undone")));
  EXPECT_EQ(families::unwrapped_name("module.base_model.model.a._orig_mod.lora_A"), "base_model.model.a.lora_A");
}

TEST(Wrappers, WhatOnlyTrainingUsesIsLeftOutAndATrainedCopyWins) {
  const TinyModel clean = sample("llama");
  for (const char* name : {"v_head.summary.weight", "lm_head.original_module.weight", "model.norm._extra_state",
                           "model.layers.0.mlp.up_proj.weight.absmax"}) {
    Resaved folder(clean);
    folder.rename("lm_head.", "lm_head.modules_to_save.default.");
    folder.tensors[name] = {{32, 16}, std::vector<float>(512)};
    EXPECT_THAT(texts_of(folder.expect_model_of(clean)), Contains(HasSubstr(fmt::format("left out {}", name))));
  }
}

TEST(Wrappers, TwoTensorsOfOneNameOrAShareOfTheWeightsAreRefused) {
  const auto refusal_with = [](const std::string& name, const Shape& shape) {
    Resaved folder(sample("llama"));
    folder.tensors[name] = {shape, std::vector<float>(element_count(shape))};
    return folder.refusal();
  };
  EXPECT_THAT(refusal_with("_orig_mod.lm_head.weight", {32, 16}), HasSubstr("lm_head.weight is stored twice"));
  EXPECT_THAT(refusal_with("model.layers.0._flat_param", {7}), HasSubstr("full state dict"));
  EXPECT_THAT(refusal_with("lm_head.weight", {0}), HasSubstr("one GPU's share"));
}

TEST(Wrappers, AWrappersClassOrOneWithoutAHeadNamesTheSameFamily) {
  const auto family_of = [](std::string_view name) {
    const std::string config = fmt::format(R"({{"architectures": ["{}"], "model_type": "mistral"}})", name);
    return families::find_family(Json::parse(config, "config.json")).classes[0];
  };
  EXPECT_EQ(family_of("PeftModelForCausalLM"), "MistralForCausalLM");
  EXPECT_EQ(family_of("LlamaModel"), "LlamaForCausalLM");
  EXPECT_EQ(family_of("Qwen3VLModel"), "Qwen3VLForConditionalGeneration");
  EXPECT_THAT(error_of([&] { family_of("MistralForSequenceClassification"); }), HasSubstr("is not supported"));
}

TEST(MissingTensor, BlamesTheDownloadOnlyForAWholeLayer) {
  const auto blames_download = HasSubstr("is the download complete");
  EXPECT_THAT(sample("llama").without("layers.1.").refusal(), blames_download);
  EXPECT_THAT(sample("llama").renamed("1.mlp.up_proj", "1.mlp.inner.up_proj").refusal(),
              HasSubstr("the nearest name there is model.layers.1.mlp.inner.up_proj.weight"));
  EXPECT_THAT(sample("llama").renamed("model.", "trunk.").refusal(),
              HasSubstr("the nearest name there is trunk.embed_tokens.weight"));
  EXPECT_THAT(sample("llama").without("1.mlp.up_proj").refusal(), Not(blames_download));
  EXPECT_THAT(sample("llama").without("lm_head").refusal(), HasSubstr("saved without its head"));
}

TEST(Headless, AnyFamilyIsAnEmbeddingModelIfItsModulesPool) {
  const Resaved folder(sample("llama").without("lm_head").renamed("model.", ""));
  folder.write("modules.json", R"([{"type": "a.Transformer", "path": ""}, {"type": "a.Pooling", "path": "pool"}])");
  folder.write("pool/config.json", R"({"pooling_mode": "lasttoken"})");
  const TinyResult result = folder.load();
  EXPECT_EQ(result.key("pooling_type"), "3");
  EXPECT_FALSE(result.has("output.weight"));
}

TEST(Leftovers, AStaleConfigOrAnotherSaveGetsANotice) {
  const TinyModel clean = sample("llama");
  const Resaved folder(TinyModel(clean).config(R"("quantization_config": {"quant_method": "bitsandbytes"})"));
  folder.write("model.safetensors.index.json", R"({"weight_map": {"a": "shard"}})");
  EXPECT_THAT(folder.expect_model_of(clean),
              testing::AllOf(includes_code("stale-quantization-config"), Not(includes_code("other-save-ignored"))));
  folder.write("shard", "");
  EXPECT_THAT(folder.load().notices, includes_code("other-save-ignored"));
}

TEST(Yarn, ExtendsAContextLengthThatWasLeftAsItWas) {
  const auto with_length = [](int length) {
    return sample("qwen3")
        .config(fmt::format(R"("max_position_embeddings": {},
            "rope_scaling": {{"type": "yarn", "factor": 4, "original_max_position_embeddings": 32768}})",
                            length))
        .convert();
  };
  EXPECT_EQ(with_length(40960).key("context_length"), "131072");
  EXPECT_THAT(with_length(32768).notices, includes_code("context-extended"));
  EXPECT_EQ(with_length(65536).key("context_length"), "65536");
  EXPECT_THAT(with_length(131072).notices, Not(includes_code("context-extended")));
}

TEST(Yarn, GetsANoticeWhereItHasNoEffect) {
  const std::string yarn = R"("rope_scaling": {"type": "yarn", "factor": 4})";
  EXPECT_THAT(sample("qwen3").wrapped("Qwen3ForCausalLM").config(yarn).convert().notices,
              includes_code("yarn-ignored"));
  EXPECT_THAT(sample("qwen3").config(yarn).convert().notices, Not(includes_code("yarn-ignored")));
}

TEST(MlxLayout, StackedExpertsConvolutionsAndShiftedNormsAreUndone) {
  const TinyModel clean = sample("qwen3_next").config(R"("model_type": "qwen3_next")");
  Resaved folder(clean);
  folder.stack_experts([](const std::string& module, const std::string& end) { return module + ".switch_mlp." + end; });
  for (auto& [name, tensor] : folder.tensors) {
    if (name.ends_with("conv1d.weight")) std::swap(tensor.shape[1], tensor.shape[2]);
    if (!name.ends_with("norm.weight") || name.ends_with("linear_attn.norm.weight")) continue;
    for (float& value : tensor.values) value += 1;
  }
  EXPECT_THAT(folder.expect_model_of(clean), includes_code("mlx-layout-undone"));
}

TEST(MlxLayout, MixtralsExpertsGetTheirNumberedNamesBack) {
  const TinyModel clean = sample("mixtral");
  Resaved folder(clean);
  folder.stack_experts([](const std::string& module, const std::string& end) {
    return fmt::format("{}.switch_mlp.{}_proj.weight", module, end[1] == '1' ? "gate" : end[1] == '2' ? "down" : "up");
  });
  folder.expect_model_of(clean);
}

TEST(MlxLayout, LatentAttentionComesSplitAsInGguf) {
  const TinyModel clean = sample("deepseek_v3");
  const TinyResult expected = clean.convert();
  Resaved folder(clean);
  for (const auto& [name, tensor] : clean.stored) {
    if (!name.ends_with("kv_b_proj.weight")) continue;
    folder.tensors.erase(name);
    for (const std::string& target : tensor.targets) {
      const char* module = target.ends_with("k_b.weight") ? "embed_q" : "unembed_out";
      folder.tensors[replace_all(name, "kv_b_proj", module)] = {expected.view(target).shape(), expected.values(target)};
    }
  }
  folder.expect_model_of(clean);
}

TEST(GptOss, ExpertsMayBeMlxsStacksOrUnslothsModules) {
  const TinyModel clean = sample("gpt_oss").config(R"("model_type": "gpt_oss")");
  const TinyResult expected = clean.convert();
  const TinyModel bare = TinyModel(clean).without(".experts.");
  Resaved mlx(bare);
  Resaved unsloth(clean);
  for (const families::ModelTensor& tensor : expected.model.tensors) {
    if (tensor.name.find("_exps") == std::string::npos) continue;
    const std::string name = replace_all(replace_all(tensor.name, "ffn_", "mlp.experts."), "_exps", "_proj");
    mlx.tensors[replace_all(name, "blk", "model.layers")] = {tensor.view.shape(), view_values(tensor.view)};
  }
  for (const auto& [name, tensor] : clean.stored) {
    if (bare.stored.contains(name)) continue;
    const bool is_bias = name.ends_with("_bias");
    for (uint64_t expert = 0; expert < tensor.shape[0]; ++expert) {
      unsloth.derive(fmt::format("{}s.{}.{}", replace_all(name, "_bias", ""), expert, is_bias ? "bias" : "weight"),
                     name,
                     [&](const View& stack) { return (is_bias ? stack : stack.transpose(1, 2)).select(0, expert); });
    }
    unsloth.tensors.erase(name);
  }
  unsloth.rename("router.", "router.linear.");
  mlx.expect_model_of(clean);
  unsloth.expect_model_of(clean);
}

TEST(MlxAdapter, GetsPeftsNamesAxesAndAlpha) {
  const View matrix = View::constant({0, 1, 2, 3, 4, 5}).reshape({3, 2});
  families::Checkpoint::Tensors tensors = {{"model.embed_tokens.lora_a", matrix},
                                           {"model.layers.0.mlp.up_proj.lora_b", matrix},
                                           {"model.layers.0.mlp.up_proj.m", matrix},
                                           {"layers.0.experts.switch_glu.up_proj.lora_a", matrix.reshape({1, 3, 2})}};
  Json config = Json::parse(R"({"fine_tune_type": "dora", "lora_parameters": {"rank": 2, "scale": 20.5}})", "a.json");
  families::translate_mlx_adapter(config, tensors);
  EXPECT_EQ(config.dump(), R"({"lora_alpha":41,"r":2,"use_dora":true})");
  EXPECT_THAT(view_values(tensors.at("model.layers.0.mlp.up_proj.lora_B.weight")),
              testing::ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_EQ(tensors.at("model.embed_tokens.lora_embedding_A").shape(), (Shape{2, 3}));
  EXPECT_EQ(tensors.at("layers.0.experts.up_proj.lora_A.weight").shape(), (Shape{1, 3, 2}));
  EXPECT_TRUE(tensors.contains("model.layers.0.mlp.up_proj.lora_magnitude_vector"));

  config = Json::parse(R"({"fine_tune_type": "full"})", "a.json");
  EXPECT_THAT(error_of([&] { families::translate_mlx_adapter(config, tensors); }), HasSubstr("mlx_lm.fuse"));
}

}  // namespace
}  // namespace togguf::test
