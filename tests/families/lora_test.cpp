#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "families/load.h"
#include "families/lora/lora_update.h"
#include "families/registry.h"
#include "io/checkpoint/weights.h"
#include "io/store/json_file.h"
#include "tensor/schemes/prequantized.h"
#include "tensor/source_tensor.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"
#include "tests/support/view_values.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

using testing::Contains;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

const std::string kAdaptedQuery = "model.layers.0.self_attn.q_proj";
const std::string kAdaptedKey = "model.layers.1.self_attn.k_proj";

View view_in_memory(std::string name, Shape shape, std::vector<float> values) {
  const SourceTensor source = {std::move(name), {}, ConstantEncoding{std::move(values)}};
  return View::of(std::make_shared<const SourceTensor>(source), std::move(shape));
}

// An adapter beside its base. It knows the model that merging the two would give.
class AdapterRig {
 public:
  explicit AdapterRig(TinyModel base, std::string_view members = "") : base_(std::move(base)) {
    base_.write(base_folder_.path());
    factors_.settings.clear();
    factors_.config(R"("r": 2, "lora_alpha": 6)").config(members);
  }

  // `scale` is what PEFT multiplies the update by. An embedding and a Conv1D store their inputs first.
  AdapterRig& adapt(const std::string& module, double scale = 3, uint64_t rank = 2) {
    const Shape& shape = base_.stored.at(module + ".weight").shape;
    const bool is_embedding = module.ends_with("embed_tokens");
    const bool inputs_first = is_embedding || module.starts_with("h.");
    const std::string stem = "base_model.model." + module + (is_embedding ? ".lora_embedding_" : ".lora_");
    const std::string down = stem + (is_embedding ? "A" : "A.weight");
    const std::string up = stem + (is_embedding ? "B" : "B.weight");
    const uint64_t inputs = shape[inputs_first ? 0 : 1];
    factors_.stored[down].shape = {rank, inputs};
    factors_.stored[up].shape = {shape[inputs_first ? 1 : 0], rank};
    const std::vector<float> a = factors_.values(down);
    const std::vector<float> b = factors_.values(up);
    std::vector<float>& merged = merged_[module + ".weight"] = base_.values(module + ".weight");
    for (uint64_t i = 0; i < merged.size(); ++i) {
      const uint64_t input = inputs_first ? i / shape[1] : i % shape[1];
      const uint64_t output = inputs_first ? i % shape[1] : i / shape[1];
      for (uint64_t k = 0; k < rank; ++k) merged[i] += scale * b[output * rank + k] * a[k * inputs + input];
    }
    return *this;
  }

  TinyModel& factors() { return factors_; }

  families::LoadedSource load() const {
    const Scratch& folder = adapter_folder_;
    std::vector<Weight> weights = extra;
    for (const auto& [name, tensor] : factors_.stored)
      weights.push_back(weight(name, tensor.shape, factors_.values(name)));
    write_safetensors(folder / "adapter_model.safetensors", weights);
    std::vector<std::string> members;
    members.reserve(factors_.settings.size());
    for (const auto& [key, value] : factors_.settings) members.push_back(fmt::format(R"("{}": {})", key, value));
    folder.write("adapter_config.json", "{" + join(members) + "}");
    return families::load_checkpoint(folder.path(), {.base = base_folder_.path()});
  }

  std::string refusal() const {
    return error_of([this] { load(); });
  }

  // Applies the adapter to the converted base as llama.cpp does, and compares with the converted merged model.
  void expect_same_as_merging() const {
    const TinyResult adapter = {load().model};
    const TinyResult base = base_.convert();
    const TinyResult merged = convert_merged();
    const double alpha = adapter.model.metadata.number("adapter.lora.alpha").value();
    EXPECT_EQ(adapter.model.metadata.architecture(), base.model.metadata.architecture());
    for (const families::ModelTensor& tensor : base.model.tensors) {
      std::vector<float> values = view_values(tensor.view);
      if (adapter.has(tensor.name + ".lora_a")) {
        const bool is_embedding = tensor.name == "token_embd.weight";
        const View& a = adapter.view(tensor.name + ".lora_a");
        const View& b = adapter.view(tensor.name + ".lora_b");
        const std::vector<float> by_row = view_values(is_embedding ? a : b);
        const std::vector<float> by_column = view_values(is_embedding ? b.transpose(0, 1) : a);
        const uint64_t rank = row_length(b.shape());
        const uint64_t columns = row_length(tensor.view.shape());
        const uint64_t rows = matrix_rows(tensor.view.shape());
        for (uint64_t i = 0; i < values.size() * rank; ++i) {
          const uint64_t row = i / rank / columns;
          values[i / rank] += (alpha == 0 ? 1 : alpha / rank) * by_row.at(row * rank + i % rank) *
                              by_column.at((row / rows * rank + i % rank) * columns + i / rank % columns);
        }
      }
      EXPECT_THAT(values, Pointwise(FloatNear(1e-4F), merged.values(tensor.name))) << tensor.name;
    }
  }

  std::vector<Weight> extra;

 private:
  TinyResult convert_merged() const {
    const Json config = io::load_json(base_folder_ / "config.json");
    auto tensors = logical_tensors(io::read_weights(base_folder_.path()), config);
    for (const auto& [name, values] : merged_) tensors[name] = view_in_memory(name, tensors[name].shape(), values);
    TinyResult result;
    result.model.metadata.set("general.architecture", families::find_family(config).architectures.front());
    families::find_family(config).convert({base_folder_.path(), config, tensors, result.notices}, result.model);
    return result;
  }

  TinyModel base_;
  TinyModel factors_{""};
  Scratch base_folder_;
  Scratch adapter_folder_;
  std::map<std::string, std::vector<float>> merged_;
};

TEST(Lora, GivesTheMergedModelInEveryFamilyThatRepacks) {
  for (const std::string family :
       {"llama", "phi3", "command_r", "gemma2", "gpt2", "mixtral", "qwen3_next", "qwen3_5_moe", "lfm2"}) {
    SCOPED_TRACE(family);
    const TinyModel base = sample(family);
    AdapterRig rig(base);
    for (const auto& [name, tensor] : base.stored) {
      const bool in_block = name.starts_with("model.layers.") || name.starts_with("h.");
      // One expert is left alone.
      if (in_block && tensor.shape.size() == 2 && name.find("experts.1.") == name.npos &&
          !name.ends_with("shared_expert_gate.weight")) {
        rig.adapt(name.substr(0, name.rfind('.')));
      }
    }
    rig.expect_same_as_merging();
  }
}

TEST(Lora, AdaptsTheEmbeddingAndTheHead) {
  AdapterRig rig(sample("llama"));
  rig.adapt("model.embed_tokens").adapt("lm_head").extra = {
      weight("base_model.model.lm_head.base_layer.weight", {32, 16}, sample("llama").values("lm_head.weight"))};
  rig.expect_same_as_merging();
}

TEST(Lora, FollowsEveryScalingOfPeft) {
  const auto check = [](std::string_view members, double query_scale, double key_scale, uint64_t key_rank) {
    SCOPED_TRACE(members);
    AdapterRig rig(sample("llama"), members);
    rig.adapt(kAdaptedQuery, query_scale).adapt(kAdaptedKey, key_scale, key_rank).expect_same_as_merging();
  };
  check(R"("use_rslora": true)", 6 / std::sqrt(2), 6 / std::sqrt(2), 2);
  check(R"("rank_pattern": {"k_proj": 4})", 3, 1.5, 4);
  check(R"("rank_pattern": {"k_proj": 4}, "use_rslora": true)", 6 / std::sqrt(2), 3, 4);
  check(R"("alpha_pattern": {"layers\\.[1-9]\\..*": 1, "_proj": 100})", 3, 0.5, 2);
  check(R"("alpha_pattern": {"^model.layers.1.self_attn.k_proj": 10}, "lora_alpha": 0)", 0, 5, 2);
}

TEST(Lora, WritesTheKeysOfAnAdapter) {
  AdapterRig rig(sample("llama"), R"("alora_invocation_tokens": [3, 4])");
  const Metadata keys = rig.adapt(kAdaptedQuery).load().model.metadata;
  EXPECT_EQ(keys.text("general.type"), "adapter");
  EXPECT_EQ(keys.text("adapter.type"), "lora");
  EXPECT_EQ(*keys.find("adapter.lora.alpha"), Value(6.0F));
  EXPECT_EQ(*keys.find("adapter.alora.invocation_tokens"), Value(std::vector<uint32_t>{3, 4}));
}

TEST(Lora, FindsModulesUnderTheirNamesInMemory) {
  AdapterRig rig(sample("llama"));
  rig.adapt(kAdaptedQuery).factors().renamed(".layers", ".language_model.layers").renamed(".weight", ".default.weight");
  EXPECT_TRUE(TinyResult{rig.load().model}.has("blk.0.attn_q.weight.lora_b"));
}

TEST(Lora, RefusesKindsThatGgufCannotExpress) {
  const std::map<std::string, std::string> settings = {{"peft_type", R"("IA3")"},
                                                       {"use_dora", "true"},
                                                       {"use_qalora", "true"},
                                                       {"lora_bias", "true"},
                                                       {"modules_to_save", R"(["lm_head"])"},
                                                       {"trainable_token_indices", R"({"embed_tokens":[1]})"},
                                                       {"layer_replication", "[[0,1]]"},
                                                       {"target_parameters", R"(["experts.down_proj"])"},
                                                       {"init_lora_weights", R"("pissa_niter_4")"},
                                                       {"invocation_string", R"("go")"}};
  for (const auto& [key, value] : settings) {
    const std::string setting = fmt::format(R"("{}": {})", key, value);
    EXPECT_THAT(AdapterRig(sample("llama"), setting).adapt(kAdaptedQuery).refusal(), HasSubstr(key + " is"));
  }
}

TEST(Lora, RefusesTensorsThatDoNotFit) {
  const std::pair<TensorList, const char*> cases[] = {
      {{{"model.norm.weight", {16}}}, "norm.weight is not a LoRA factor"},
      {{{"model.layers.0.mlp.up_proj.lora_A.weight", {2, 16}}}, "up_proj.lora_B.weight is missing"},
      {{{"model.layers.0.mlp.up_proj.lora_B.weight", {24, 2}}}, "up_proj.lora_A.weight is missing"},
      {{{"model.layers.0.mlp.up_proj.lora_A.weight", {3, 16}}, {"model.layers.0.mlp.up_proj.lora_B.weight", {24, 3}}},
       "a matrix of rank 2"},
      {{{"model.layers.0.mlp.up_proj.lora_A.weight", {2, 16}}, {"model.layers.0.mlp.up_proj.lora_B.weight", {25, 2}}},
       "[wrong-base]"},
      {{{"model.layers.7.mlp.up_proj.lora_A.weight", {2, 16}}, {"model.layers.7.mlp.up_proj.lora_B.weight", {24, 2}}},
       "no such weight"},
      {{{"model.embed_tokens.base_layer.weight", {33, 16}}}, "cannot add tokens"},
  };
  for (const auto& [tensors, expected] : cases) {
    AdapterRig rig(sample("llama"));
    rig.adapt(kAdaptedQuery).factors().tensors(tensors, "base_model.model.");
    EXPECT_THAT(rig.refusal(), HasSubstr(expected));
  }
}

TEST(Lora, RefusesModulesWhereLlamaCppCannotApplyIt) {
  const std::pair<const char*, const char*> cases[] = {{"gemma2", "model.embed_tokens"},
                                                       {"deepseek_v3", "model.layers.0.self_attn.kv_b_proj"},
                                                       {"glm4_moe", "model.layers.0.self_attn.o_proj"},
                                                       {"gemma3n", "model.per_layer_model_projection"}};
  for (const auto& [family, module] : cases) {
    EXPECT_THAT(AdapterRig(sample(family)).adapt("model.layers.0.mlp.up_proj").adapt(module).refusal(),
                HasSubstr(fmt::format("adapts {}.weight, where llama.cpp cannot", module)));
  }
}

TEST(Lora, LeavesOutATowersUpdateOnlyIfItIsZero) {
  for (const float value : {0.0F, 1.0F}) {
    AdapterRig rig(sample("llama").tensors({{"visual.q_proj.weight", {4, 4}}}));
    rig.adapt(kAdaptedQuery).extra = {weight("visual.q_proj.lora_A.weight", {2, 4}, std::vector<float>(8, 1)),
                                      weight("visual.q_proj.lora_B.weight", {4, 2}, std::vector<float>(8, value))};
    if (value == 0) {
      EXPECT_THAT(test::texts_of(rig.load().notices), Contains(HasSubstr("their updates are zero")));
    } else {
      EXPECT_THAT(rig.refusal(), HasSubstr("adapts visual.q_proj.weight"));
    }
  }
}

TEST(Lora, NeedsABaseExactlyWhenTheSourceIsAnAdapter) {
  const Scratch folder;
  const auto refusal = [&](const families::LoadOptions& options) {
    return error_of([&] { families::load_checkpoint(folder.path(), options); });
  };
  EXPECT_THAT(refusal({.base = folder.path()}), HasSubstr("[not-an-adapter]"));
  folder.write("adapter_config.json", "{}");
  EXPECT_THAT(refusal({}), HasSubstr("[needs-base]"));
}

TEST(LoraUpdate, RefusesViewsThatAreNoChoiceOfRowsAndColumns) {
  const View first = view_in_memory("first", {4, 4}, std::vector<float>(16));
  const View second = view_in_memory("second", {4, 4}, std::vector<float>(16));
  const View factor = view_in_memory("factor", {4, 1}, {1, 2, 3, 4});
  families::LoraUpdates updates = {{"first", {factor, factor, 4}}, {"second", {factor, factor, 4}}};
  for (const View& view : {first.reshape({2, 8}), first.reshape({2, 2, 2, 2}).transpose(1, 2).reshape({4, 4}),
                           first.exp(), first.reshape({16}), View::concat({first, second})}) {
    EXPECT_THAT(error_of([&] { families::carry_updates({"tensor", view}, updates, false); }),
                HasSubstr("no adapter can follow"));
  }
}

}  // namespace
}  // namespace togguf::test
