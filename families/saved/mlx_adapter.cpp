#include "families/saved/mlx_adapter.h"

#include <cmath>
#include <string>
#include <utility>

#include "base/text.h"
#include "families/config.h"

namespace togguf::families {
namespace {

// MLX's names of modules, where they are not transformers' in any family.
constexpr std::pair<std::string_view, std::string_view> kMlxAdaptedModules[] = {
    {".experts.switch_glu.", ".experts."},       {".switch_mlp.fc1.", ".experts.up_proj."},
    {".switch_mlp.fc2.", ".experts.down_proj."}, {".mlp.gate.gate_proj.", ".mlp.gate."},
    {".mlp.gate.gate.", ".mlp.gate."},           {".mlp.gate.proj.", ".mlp.gate."}};

bool is_mlx_embedding(std::string_view module) {
  const std::string_view leaf = module.substr(module.rfind('.') + 1);
  return leaf.starts_with("embed_tokens") || leaf.ends_with("embeddings") || leaf == "wte" || leaf == "wpe";
}

// PEFT scales an update by alpha / rank, and MLX by `scale`.
Json peft_config_from_mlx(const Json& config) {
  const auto kind = config.get<std::string_view>("fine_tune_type", config.get("use_dora", false) ? "dora" : "lora");
  if (kind != "lora" && kind != "dora") {
    throw config.at("fine_tune_type")
        .error("is neither lora nor dora; make a whole model of it with mlx_lm.fuse, and convert that");
  }
  const Json parameters = config.at("lora_parameters");
  const uint32_t rank = as_count(parameters.at("rank"));
  const double alpha = parameters.get<double>("scale") * rank;
  if (!std::isfinite(alpha)) throw parameters.at("scale").wrong_kind("a finite number");
  return Json::parse(fmt::format(R"({{"r": {}, "lora_alpha": {}, "use_dora": {}}})", rank, alpha, kind == "dora"),
                     config.file());
}

// MLX has [in, rank] and [rank, out], but for a stack of experts, which it keeps as PEFT does.
std::pair<std::string, View> peft_tensor_from_mlx(std::string name, const View& view) {
  for (const auto& [mlx, transformers] : kMlxAdaptedModules) name = replace_all(name, mlx, transformers);
  const std::string module = name.substr(0, name.rfind('.'));
  const bool is_embedding = is_mlx_embedding(module);
  if (name.ends_with(".lora_a") || name.ends_with(".lora_b")) {
    const char factor = name.back() == 'a' ? 'A' : 'B';
    return {is_embedding ? fmt::format("{}.lora_embedding_{}", module, factor)
                         : fmt::format("{}.lora_{}.weight", module, factor),
            view.shape().size() == 2 ? view.transpose(0, 1) : view};
  }
  if (name.ends_with(".m") && !is_embedding) return {module + ".lora_magnitude_vector", view};
  // For an embedding, MLX's DoRA has a length for each token, and PEFT's one for each dimension.
  throw view.mismatch(
      "togguf takes only MLX's LoRA factors, and DoRA of linear layers; make a whole model of it with "
      "mlx_lm.fuse, and convert that");
}

}  // namespace

void translate_mlx_adapter(Json& config, Checkpoint::Tensors& tensors) {
  if (config.has("peft_type") || (!config.has("lora_parameters") && !config.has("fine_tune_type"))) return;
  config = peft_config_from_mlx(config);
  for (const auto& [name, view] : std::exchange(tensors, {})) {
    if (!tensors.insert(peft_tensor_from_mlx(name, view)).second) throw view.mismatch("it is there under two names");
  }
}

}  // namespace togguf::families
