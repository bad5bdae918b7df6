#include "families/checkpoint.h"

#include <algorithm>
#include <unordered_set>

#include "families/config.h"
#include "families/saved/missing_tensor.h"
#include "io/checkpoint/text_config.h"
#include "tensor/schemes/prequantized.h"

namespace togguf::families {

struct Checkpoint::State {
  Path folder;
  Json config;
  Tensors tensors;
  Notices* notices;
  FamilyOptions options;
  std::unordered_set<const View*> used;

  template <typename Visit>
  void each_under(const std::string& prefix, const Visit& visit) const {
    for (auto at = tensors.lower_bound(prefix); at != tensors.end() && at->first.starts_with(prefix); ++at) {
      visit(at->first, at->second);
    }
  }
};

Checkpoint::Checkpoint(Path folder, Json config, Tensors tensors, Notices& notices, FamilyOptions options)
    : state_(
          std::make_shared<State>(State{std::move(folder), std::move(config), std::move(tensors), &notices, options})) {
  state_->used.reserve(state_->tensors.size());
}

const Path& Checkpoint::folder() const { return state_->folder; }
const FamilyOptions& Checkpoint::options() const { return state_->options; }
const Json& Checkpoint::config() const { return state_->config; }

Json Checkpoint::text_config() const { return io::text_config_of(config()); }

void Checkpoint::notice(std::string code, std::string text) const {
  Notice notice = {std::move(code), std::move(text)};
  if (std::ranges::count(*state_->notices, notice) == 0) state_->notices->push_back(std::move(notice));
}

Checkpoint Checkpoint::under(std::string_view prefix) const {
  Checkpoint inner = *this;
  if (!prefix.empty()) inner.prefix_.append(prefix).append(".");
  return inner;
}

Checkpoint Checkpoint::under_any(std::initializer_list<std::string_view> prefixes) const {
  for (const std::string_view prefix : prefixes) {
    if (Checkpoint inner = under(prefix); !inner.empty()) return inner;
  }
  return under(*prefixes.begin());
}

Checkpoint Checkpoint::language_model() const {
  for (const std::string_view prefix :
       {"model", "model.language_model", "language_model.model", "language_model", "model.language_model.model",
        "backbone", "language_model.backbone", "model.llm", "model.text_model", "text_model", ""}) {
    if (Checkpoint inner = under(prefix); !inner.under("layers").empty()) return inner;
  }
  // transformers 5 saves Kimi K2.5's layers under the name of its tower's.
  if (!under("language_model.model.blocks").empty()) return under("language_model.model");
  return under("model");
}

bool Checkpoint::has(std::string_view name) const { return state_->tensors.contains(full_name(name)); }

bool Checkpoint::empty() const {
  const auto first = state_->tensors.lower_bound(prefix_);
  return first == state_->tensors.end() || !first->first.starts_with(prefix_);
}

std::string Checkpoint::spelling(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (has(name) || !under(name).empty()) return std::string(name);
  }
  return std::string(*names.begin());
}

std::string Checkpoint::full_name(std::string_view name) const { return std::string(prefix_).append(name); }

std::vector<std::string> Checkpoint::unused() const {
  std::vector<std::string> names;
  state_->each_under(prefix_, [&](const std::string& name, const View& view) {
    if (!state_->used.contains(&view)) names.push_back(name.substr(prefix_.size()));
  });
  return names;
}

View Checkpoint::take(std::string_view name, const Shape& shape) const {
  View view = take(name);
  if (view.shape() == shape) return view;
  // DeepSpeed's ZeRO-3 leaves a weight empty, and FSDP flat, on a rank that has not gathered it.
  const bool is_share = view.shape().size() == 1 && (shape.size() > 1 || view.size(0) == 0);
  throw view.mismatch(
      fmt::format("config.json implies {}{}", to_string(shape),
                  is_share ? "; was it saved from one GPU's share of the weights? Gather them first" : ""));
}

View Checkpoint::take(std::string_view name) const {
  View view = take_any(name);
  require_weights(view);
  return view;
}

View Checkpoint::take_integers(std::string_view name, const Shape& shape) const {
  View view = take_any(name).expect(shape);
  require_integers(view);
  return view;
}

View Checkpoint::take_any(std::string_view name) const {
  const auto found = state_->tensors.find(full_name(name));
  if (found == state_->tensors.end()) {
    std::vector<std::string_view> present;
    std::vector<std::string_view> unused;
    for (const auto& [other, view] : state_->tensors) {
      present.push_back(other);
      if (!state_->used.contains(&view)) unused.push_back(other);
    }
    throw InputError(folder(), "has no tensor {}, which config.json calls for; {}", full_name(name),
                     why_missing(full_name(name), present, unused));
  }
  state_->used.insert(&found->second);
  return found->second;
}

void Checkpoint::drop(std::string_view name) const {
  const auto found = state_->tensors.find(full_name(name));
  if (found != state_->tensors.end()) state_->used.insert(&found->second);
}

void Checkpoint::drop_all() const {
  state_->each_under(prefix_, [this](const std::string&, const View& view) { state_->used.insert(&view); });
}

void Checkpoint::require_all_used(std::string_view family) const {
  const std::vector<std::string> names = unused();
  if (names.empty()) return;
  const std::string others = names.size() > 1 ? fmt::format(" (and {} more)", names.size() - 1) : "";
  throw InputError(folder(), "the tensor {}{} has no place in the {} model that config.json describes",
                   full_name(names.front()), others, family);
}

}  // namespace togguf::families
