#include "families/saved/mlx_layout.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "families/blocks/feed_forward.h"
#include "io/checkpoint/text_config.h"
#include "tensor/source_tensor.h"

namespace togguf::families {
namespace {

// Ends of names.
struct MlxSpelling {
  std::string_view mlx;
  std::string_view transformers;
};

// "#" stands for an expert's number. The first that fits holds.
constexpr MlxSpelling kMlxExpertModules[] = {
    {".block_sparse_moe.switch_mlp.gate_proj", ".block_sparse_moe.experts.#.w1"},
    {".block_sparse_moe.switch_mlp.down_proj", ".block_sparse_moe.experts.#.w2"},
    {".block_sparse_moe.switch_mlp.up_proj", ".block_sparse_moe.experts.#.w3"},
    {".feed_forward.switch_mlp.gate_proj", ".feed_forward.experts.#.w1"},
    {".feed_forward.switch_mlp.down_proj", ".feed_forward.experts.#.w2"},
    {".feed_forward.switch_mlp.up_proj", ".feed_forward.experts.#.w3"},
    {".switch_mlp.gate_proj", ".experts.#.gate_proj"},
    {".switch_mlp.down_proj", ".experts.#.down_proj"},
    {".switch_mlp.up_proj", ".experts.#.up_proj"},
    {".switch_mlp.fc1", ".experts.#.up_proj"},
    {".switch_mlp.fc2", ".experts.#.down_proj"},
    {".experts.gate_proj", ".experts.#.gate_proj"},
    {".experts.down_proj", ".experts.#.down_proj"},
    {".experts.up_proj", ".experts.#.up_proj"},
};

struct MlxRenaming {
  std::string_view model_type;  // how it starts
  MlxSpelling spelling;
};

constexpr MlxRenaming kMlxRenamings[] = {
    {"bailing", {".mlp.gate.gate_proj.weight", ".mlp.gate.weight"}},
    {"gemma4", {".experts.switch_glu.down_proj.weight", ".experts.down_proj"}},
    {"granitemoehybrid", {".mlp.down_proj.weight", ".shared_mlp.output_linear.weight"}},
    {"kimi_linear", {".q_conv.conv.weight", ".q_conv1d.weight"}},
    {"kimi_linear", {".k_conv.conv.weight", ".k_conv1d.weight"}},
    {"kimi_linear", {".v_conv.conv.weight", ".v_conv1d.weight"}},
    {"kimi_linear", {".mlp.e_score_correction_bias", ".mlp.gate.e_score_correction_bias"}},
    {"laguna", {".mlp.gate.proj.weight", ".mlp.gate.weight"}},
    {"lfm2", {".feed_forward.gate_proj.weight", ".feed_forward.w1.weight"}},
    {"lfm2", {".feed_forward.down_proj.weight", ".feed_forward.w2.weight"}},
    {"lfm2", {".feed_forward.up_proj.weight", ".feed_forward.w3.weight"}},
    {"step3p5", {".mlp.gate.gate.weight", ".mlp.gate.weight"}},
    {"step3p5", {".mlp.gate.router_bias", ".moe.router_bias"}},
    {"step3p5", {".mlp.share_expert.gate_proj.weight", ".share_expert.gate_proj.weight"}},
    {"step3p5", {".mlp.share_expert.down_proj.weight", ".share_expert.down_proj.weight"}},
    {"step3p5", {".mlp.share_expert.up_proj.weight", ".share_expert.up_proj.weight"}},
};

// transformers has the gate's rows and then the up projection's in one tensor. MLX's name is that of the gate.
constexpr MlxRenaming kMlxFusions[] = {
    {"gemma4", {".experts.switch_glu.gate_proj.weight", ".experts.gate_up_proj"}},
    {"granitemoehybrid", {".mlp.gate_proj.weight", ".shared_mlp.input_linear.weight"}},
};

// Their norms are stored as offsets from 1, and nothing in a file shows whether MLX has added the 1. For Qwen3.5,
// Qwen3-Next and Step 3.5 it has, and for Gemma and MiniMax-M3 it has not.
constexpr std::string_view kUncheckedOffsetTypes[] = {"qwen4", "muse_spark", "step3p7"};

constexpr std::string_view kQwenOffsetNorms[] = {".input_layernorm.weight", ".post_attention_layernorm.weight",
                                                 "model.norm.weight", ".q_norm.weight", ".k_norm.weight"};

std::string with_end_respelled(std::string_view name, const MlxSpelling& spelling) {
  return std::string(name.substr(0, name.size() - spelling.mlx.size())).append(spelling.transformers);
}

// For a stack such as "layers.0.mlp.switch_mlp.up_proj", the name of one of its experts. Nothing for any other module.
std::optional<std::string> mlx_expert_module(std::string_view module, uint64_t expert) {
  for (const MlxSpelling& spelling : kMlxExpertModules) {
    if (!module.ends_with(spelling.mlx)) continue;
    const std::string numbered = replace_all(spelling.transformers, "#", std::to_string(expert));
    return with_end_respelled(module, {spelling.mlx, numbered});
  }
  return std::nullopt;
}

// MLX has [channels, taps, 1], and PyTorch [channels, 1, taps].
bool is_mlx_depthwise(std::string_view name, const Shape& shape) {
  return shape.size() == 3 && shape[1] > 1 && shape[2] == 1 &&
         (name.ends_with(".conv1d.weight") || name.ends_with("conv.conv.weight"));
}

class MlxTranslator {
 public:
  MlxTranslator(Checkpoint::Tensors& tensors, const Json& config)
      : tensors_(tensors),
        config_(config),
        model_type_(io::text_config_of(config).get("model_type", config.get<std::string>("model_type", ""))) {}

  void run(Notices& notices) {
    if (model_type_ == "gpt2") translate_gpt2();
    if (std::ranges::any_of(tensors_, [this](const auto& entry) { return shows_mlx(entry.first, entry.second); })) {
      require_known_norms();
      restore_norms();
      restore_convolutions();
      fuse_projections();
      rename_modules();
      // These families have no layout with a tensor for each expert, and read the stacks.
      if (model_type_ != "gpt_oss" && !model_type_.starts_with("granitemoe")) unstack_experts();
    }
    translate_tower();
    if (undone_.empty()) return;
    notices.push_back({"mlx-layout-undone", "undid MLX's layout: " + join({undone_.begin(), undone_.end()})});
  }

 private:
  bool fits(const MlxRenaming& renaming, std::string_view name) const {
    return name.ends_with(renaming.spelling.mlx) && model_type_.starts_with(renaming.model_type);
  }

  bool shows_mlx(std::string_view name, const View& view) const {
    if (view.shape().size() != 3) return model_type_ == "granitemoehybrid" && name.ends_with(".mlp.gate_proj.weight");
    return is_mlx_depthwise(name, view.shape()) || name.find(".switch_") != name.npos ||
           name.ends_with(".experts.gate_proj.weight");
  }

  // Collected first, so that the caller may change the tensors.
  template <typename Test>
  std::vector<std::string> names_where(const Test& test) const {
    std::vector<std::string> names;
    for (const auto& [name, view] : tensors_) {
      if (test(name, view)) names.push_back(name);
    }
    return names;
  }

  View remove(const std::string& name) {
    auto node = tensors_.extract(name);
    if (node.empty()) throw InputError(config_.file().parent_path(), "is in MLX's layout, but has no tensor {}", name);
    return std::move(node.mapped());
  }

  void put(const std::string& name, View view) {
    if (tensors_.emplace(name, std::move(view)).second) return;
    throw InputError(config_.file().parent_path(), "holds {} both in MLX's layout and in transformers'", name);
  }

  void require_known_norms() const {
    const auto is_mine = [this](std::string_view type) { return model_type_.starts_with(type); };
    if (std::ranges::none_of(kUncheckedOffsetTypes, is_mine)) return;
    throw InputError(config_.file().parent_path(),
                     "is in MLX's layout, which togguf cannot undo for a {} model; convert the model that it was made "
                     "from, and merge any adapter into that",
                     model_type_);
  }

  void restore_norms() {
    const bool is_qwen = model_type_.starts_with("qwen3_5") || model_type_ == "qwen3_next";
    for (auto& [name, view] : tensors_) {
      const std::string_view whole = name;
      const auto ends_name = [whole](std::string_view end) { return whole.ends_with(end); };
      if (is_qwen ? std::ranges::none_of(kQwenOffsetNorms, ends_name)
                  : model_type_ != "step3p5" || !ends_name("norm.weight")) {
        continue;
      }
      view = view.plus(-1);
      undone_.insert("the 1 added to norms");
    }
  }

  void restore_convolutions() {
    for (auto& [name, view] : tensors_) {
      if (!is_mlx_depthwise(name, view.shape())) continue;
      view = view.reshape({view.size(0), 1, view.size(1)});
      undone_.insert("the axes of convolutions");
    }
  }

  void fuse_projections() {
    for (const MlxRenaming& fusion : kMlxFusions) {
      for (const std::string& name : names_where([&](const auto& each, const View&) { return fits(fusion, each); })) {
        const View gate = remove(name);
        const View up = remove(replace_all(name, ".gate_proj.", ".up_proj.")).expect(gate.shape());
        put(with_end_respelled(name, fusion.spelling), gate_then_up(gate, up));
        undone_.insert("gates apart from their up projections");
      }
    }
  }

  static View gate_then_up(const View& gate, const View& up) {
    if (gate.shape().size() != 3) return View::concat({gate, up});
    std::vector<View> matrices;
    for (uint64_t expert = 0; expert < expert_count(gate); ++expert) {
      matrices.push_back(gate.select(0, expert));
      matrices.push_back(up.select(0, expert));
    }
    return View::concat(matrices).reshape({gate.size(0), 2 * gate.size(1), gate.size(2)});
  }

  static uint64_t expert_count(const View& stack) {
    if (stack.size(0) > kMaxExperts) throw stack.mismatch(fmt::format("llama.cpp takes {} experts", kMaxExperts));
    return stack.size(0);
  }

  void rename_modules() {
    for (const MlxRenaming& renaming : kMlxRenamings) {
      for (const std::string& name : names_where([&](const auto& each, const View&) { return fits(renaming, each); })) {
        put(with_end_respelled(name, renaming.spelling), remove(name));
        undone_.insert("its own names of modules");
      }
    }
  }

  void unstack_experts() {
    const auto module_of = [](std::string_view name) { return name.substr(0, name.rfind('.')); };
    const auto is_stack = [&](std::string_view name, const View& view) {
      return view.shape().size() == 3 && name.ends_with(".weight") && mlx_expert_module(module_of(name), 0);
    };
    for (const std::string& name : names_where(is_stack)) {
      const View stack = remove(name);
      for (uint64_t expert = 0; expert < expert_count(stack); ++expert) {
        put(mlx_expert_module(module_of(name), expert).value() + ".weight", stack.select(0, expert));
      }
      undone_.insert("stacked experts");
    }
  }

  // MLX makes linear layers of GPT-2's [in, out] modules, and so does every library that quantizes one.
  void translate_gpt2() {
    const bool is_mlx = tensors_.contains("model.wte.weight");
    const auto is_any = [](const auto&, const View&) { return true; };
    for (const std::string& name : names_where(is_any)) {
      View view = remove(name);
      const bool is_matrix = view.shape().size() == 2 && name.find(".c_") != std::string::npos;
      const bool is_plain =
          view.pieces().empty() || std::holds_alternative<PlainEncoding>(view.pieces().front().source->encoding);
      if (is_matrix && (is_mlx || !is_plain)) view = view.transpose(0, 1);
      put(is_mlx && name.starts_with("model.") ? name.substr(6) : name, std::move(view));
    }
    if (is_mlx) undone_.insert("GPT-2's names and transposed matrices");
  }

  // mlx-vlm puts the colours of a patch last, and calls every tower the same.
  void translate_tower() {
    const auto has_colours_last = [](std::string_view name, const View& view) {
      const Shape& shape = view.shape();
      return shape.size() >= 4 && shape.back() == 3 && shape[1] != 3 && name.starts_with("vision_tower.") &&
             name.find(".patch_") != name.npos;
    };
    const std::vector<std::string> patches = names_where(has_colours_last);
    if (patches.empty()) return;
    for (const std::string& name : patches) {
      View& view = tensors_.at(name);
      view = view.shape().size() == 4 ? view.permute({0, 3, 1, 2}) : view.permute({0, 4, 1, 2, 3});
    }
    undone_.insert("the axes of convolutions");
    if (!model_type_.starts_with("qwen")) return;
    const auto is_tower = [](std::string_view name, const View&) { return name.starts_with("vision_tower."); };
    for (const std::string& name : names_where(is_tower)) put("visual" + name.substr(name.find('.')), remove(name));
  }

  Checkpoint::Tensors& tensors_;
  const Json& config_;
  std::string model_type_;
  std::set<std::string> undone_;
};

}  // namespace

void translate_mlx_tensors(Checkpoint::Tensors& tensors, const Json& config, Notices& notices) {
  MlxTranslator(tensors, config).run(notices);
}

}  // namespace togguf::families
