#include "families/blocks/sentence_modules.h"

#include <algorithm>

#include "base/text.h"
#include "families/config.h"
#include "io/checkpoint/weights.h"
#include "io/os/file.h"
#include "io/store/json_file.h"
#include "tensor/schemes/prequantized.h"

namespace togguf::families {

namespace {

struct PoolingMode {
  std::string_view name;
  std::string_view flag;  // how older versions of sentence-transformers spell it
  uint32_t number;        // llama.cpp's, or 0 if it has no such pooling
};

constexpr PoolingMode kPoolingModes[] = {
    {"mean", "pooling_mode_mean_tokens", 1},
    {"cls", "pooling_mode_cls_token", 2},
    {"lasttoken", "pooling_mode_lasttoken", 3},
    {"max", "pooling_mode_max_tokens", 0},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", 0},
    {"weightedmean", "pooling_mode_weightedmean_tokens", 0},
};

Path module_folder(const Checkpoint& source, const Json& module) {
  const Path path = Path(module.get<std::string>("path")).lexically_normal();
  if (path.is_absolute() || std::ranges::count(path, "..") > 0) {
    throw module.at("path").error("leads out of the checkpoint's folder");
  }
  return source.folder() / path;
}

uint32_t pooling_type(const Checkpoint& source, const Json& config) {
  std::vector<std::string> names;
  if (const auto stated = config.find("pooling_mode")) {
    names = stated->is_array() ? stated->as<std::vector<std::string>>() : std::vector{stated->as<std::string>()};
  } else {
    for (const PoolingMode& mode : kPoolingModes) {
      if (config.get(mode.flag, false)) names.emplace_back(mode.name);
    }
  }
  const auto* const mode = std::ranges::find(kPoolingModes, names.size() == 1 ? names[0] : "", &PoolingMode::name);
  if (mode == std::end(kPoolingModes) || mode->number == 0) {
    throw InputError(config.file(), "pools by [{}], but llama.cpp pools by one of mean, cls and lasttoken",
                     join(names));
  }
  if (mode->name == "mean" && !config.get("include_prompt", true)) {
    source.notice("runtime-differs",
                  "this model leaves a prompt's tokens out of the mean (include_prompt), but llama.cpp counts them");
  }
  return mode->number;
}

// The weight of a Dense module, which must be a plain linear layer.
View take_dense_weight(const Path& folder, uint64_t inputs, std::optional<uint64_t> outputs) {
  const Config config(io::load_json(folder / "config.json"),
                      R"({"bias": true, "activation_function": "torch.nn.modules.activation.Tanh"})");
  config.require_flag("bias", false);
  config.require_flag("use_residual", false);
  config.require_text("activation_function", {"torch.nn.modules.linear.Identity"});
  config.require_number("in_features", static_cast<double>(inputs));
  if (outputs) config.require_number("out_features", static_cast<double>(*outputs));

  Notices none;
  const Checkpoint dense(folder, config.json(), logical_tensors(io::read_weights(folder), Json()), none);
  View weight = dense.take("linear.weight", {config.count("out_features"), inputs});
  dense.require_all_used("dense");
  return weight;
}

// llama.cpp has room for two linear layers without biases, which end as wide as they began.
void add_dense_layers(const std::vector<Path>& folders, Model& model) {
  const std::string architecture = model.metadata.architecture();
  const auto hidden = static_cast<uint32_t>(model.metadata.number(architecture + ".embedding_length").value_or(0));
  uint32_t inputs = hidden;
  for (size_t i = 0; i < folders.size(); ++i) {
    const View weight =
        take_dense_weight(folders[i], inputs, i + 1 == folders.size() ? std::optional<uint64_t>(hidden) : std::nullopt);
    const auto outputs = static_cast<uint32_t>(weight.size(0));
    const std::string name = fmt::format("dense_{}", i + 2);
    model.add(name + ".weight", weight);
    model.metadata.set(fmt::format("{}.{}_feat_in", architecture, name), inputs);
    model.metadata.set(fmt::format("{}.{}_feat_out", architecture, name), outputs);
    inputs = outputs;
  }
}

}  // namespace

void add_sentence_modules(const Checkpoint& source, Model& model, const SentenceOptions& options) {
  const Path file = source.folder() / "modules.json";
  if (!io::is_file(file)) return;
  const std::string architecture = model.metadata.architecture();
  std::vector<Path> dense_folders;
  std::string_view previous;
  const Json modules = io::load_json(file);
  for (const Json& module : modules.elements()) {
    const auto type = module.get<std::string_view>("type");
    const std::string_view kind = type.substr(type.rfind('.') + 1);
    const bool is_pooled = previous == "Pooling" || previous == "Dense";
    if (kind == "Pooling" && previous == "Transformer") {
      model.metadata.set(architecture + ".pooling_type",
                         pooling_type(source, io::load_json(module_folder(source, module) / "config.json")));
    } else if (kind == "Dense" && is_pooled && dense_folders.size() < options.dense_layers) {
      dense_folders.push_back(module_folder(source, module));
    } else if (!(kind == "Transformer" && previous.empty()) && !(kind == "Normalize" && is_pooled)) {
      // Normalizing needs no key: llama.cpp's programs do it unless told not to.
      throw InputError(file, "lists a {} module, which llama.cpp cannot run at that place in a {} model", type,
                       architecture);
    }
    previous = kind;
  }
  add_dense_layers(dense_folders, model);
}

bool add_token_projection(const Checkpoint& source, Model& model) {
  const Json modules = io::load_json_if_present(source.folder() / "modules.json");
  if (!modules.is_array() || modules.size() != 2) return false;
  const Json dense = modules.elements()[1];
  if (!dense.get<std::string_view>("type").ends_with(".Dense")) return false;
  const std::string architecture = model.metadata.architecture();
  const auto hidden = static_cast<uint64_t>(model.metadata.number(architecture + ".embedding_length").value_or(0));
  const View weight = take_dense_weight(module_folder(source, dense), hidden, std::nullopt);
  model.add("dense_2.weight", weight);
  model.metadata.set(architecture + ".embedding_length_out", static_cast<uint32_t>(weight.size(0)));
  return true;
}

bool pools_sentences(const Checkpoint& source) {
  const Json modules = io::load_json_if_present(source.folder() / "modules.json");
  return modules.is_array() && std::ranges::any_of(modules.elements(), [](const Json& module) {
           return module.get<std::string_view>("type").ends_with(".Pooling");
         });
}

void add_embedding_output(const Checkpoint& source, Model& model, const SentenceOptions& options) {
  add_sentence_modules(source, model, options);
  if (!model.metadata.has(model.metadata.architecture() + ".pooling_type")) {
    source.notice("pooling-unknown",
                  "no modules.json says how to pool this model's embeddings; give llama.cpp --pooling mean or cls");
  }
}

}  // namespace togguf::families
