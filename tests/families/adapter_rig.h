#pragma once

#include <gmock/gmock.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "families/load.h"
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

inline const std::string kAdaptedQuery = "model.layers.0.self_attn.q_proj";
inline const std::string kAdaptedKey = "model.layers.1.self_attn.k_proj";

inline View view_in_memory(std::string name, Shape shape, std::vector<float> values) {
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

  const Scratch& base_folder() const { return base_folder_; }

  // Writes the adapter's files.
  const Scratch& saved() const {
    const Scratch& folder = adapter_folder_;
    std::vector<Weight> weights = extra;
    for (const auto& [name, tensor] : factors_.stored)
      weights.push_back(weight(name, tensor.shape, factors_.values(name)));
    write_safetensors(folder / "adapter_model.safetensors", weights);
    std::vector<std::string> members;
    members.reserve(factors_.settings.size());
    for (const auto& [key, value] : factors_.settings) members.push_back(fmt::format(R"("{}": {})", key, value));
    folder.write("adapter_config.json", "{" + join(members) + "}");
    return folder;
  }

  families::LoadedSource load() const {
    return families::load_checkpoint(saved().path(), {.base = base_folder_.path()});
  }

  families::LoadedSource merge(double scale = 1) const {
    return families::load_checkpoint(base_folder_.path(), {.loras = {{saved().path(), scale}}});
  }

  std::string merge_refusal() const {
    return error_of([this] { merge(); });
  }

  // Compares togguf's merge with the converted merged model.
  void expect_merge(double scale = 1) const {
    const TinyResult found = {merge(scale).model};
    const TinyResult expected = convert_merged();
    EXPECT_EQ(found.model.tensors.size(), expected.model.tensors.size());
    for (const families::ModelTensor& tensor : expected.model.tensors) {
      EXPECT_THAT(found.values(tensor.name), testing::Pointwise(testing::FloatNear(1e-4F), view_values(tensor.view)))
          << tensor.name;
    }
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
      EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(1e-4F), merged.values(tensor.name))) << tensor.name;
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

}  // namespace togguf::test
