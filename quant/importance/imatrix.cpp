#include "quant/importance/imatrix.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "quant/importance/moments.h"
#include "quant/recipe/name_list.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::quant {
namespace {

// The names whose entries serve the tensor, the best first. Gate and up read the same input, fused or not.
std::vector<std::string> serving_names(const std::string& name) {
  constexpr std::pair<std::string_view, std::string_view> kSameInput[] = {
      {"ffn_gate_up", "ffn_gate"}, {"ffn_gate_up", "ffn_up"}, {"ffn_gate", "ffn_gate_up"}, {"ffn_up", "ffn_gate_up"}};
  std::vector<std::string> names = {name};
  for (const auto& [part, other] : kSameInput) {
    if (name.find(part) != name.npos) names.push_back(replace_all(name, part, other));
  }
  return names;
}

// llama-imatrix gathers only what the layers multiply by, unless asked for the output too.
bool expects_entry(const TensorFacts& tensor) { return layer_of(tensor.name) && is_weight_matrix(tensor); }

bool has_part(const std::string& name, const std::vector<std::string>& parts) {
  return std::ranges::any_of(parts, [&](const std::string& part) { return name.find(part) != name.npos; });
}

void renumber_entries(std::vector<SummedEntry>& entries, std::span<const uint32_t> pruned) {
  std::erase_if(entries, [&](const SummedEntry& entry) { return !name_after_pruning(entry.name, pruned); });
  for (SummedEntry& entry : entries) entry.name = name_after_pruning(entry.name, pruned).value_or("");
}

std::string without_folders(const std::string& path) { return path.substr(path.find_last_of("/\\") + 1); }

std::vector<Path> paths_of(const ImatrixOptions& options) {
  std::vector<Path> paths = {options.path};
  paths.insert(paths.end(), options.more_paths.begin(), options.more_paths.end());
  return paths;
}

Input input_of(const TensorFacts& tensor) {
  const Role role = role_of(tensor.name);
  if (role == Role::embedding) return Input::tied_embedding;
  if (role == Role::down) return is_stack(tensor.shape) ? Input::routed_sparse : Input::sparse;
  return is_stack(tensor.shape) ? Input::routed : Input::dense;
}

}  // namespace

Imatrix::Imatrix(const ImatrixOptions& options, std::span<TensorFacts> tensors, Notices& notices)
    : files_(open_imatrix_files(paths_of(options))), entries_(sum_entries(files_)), moments_of_tensor_(tensors.size()) {
  if (!options.include_weights.empty() && !options.exclude_weights.empty()) {
    throw UsageError(Code{"imatrix-filters"}, "an importance matrix takes one kind of filter");
  }
  renumber_entries(entries_, options.pruned_layers);
  match(tensors, notices);
  filter(options, tensors, notices);
  check_values(tensors, notices);
  if (options.feedback) find_moments(tensors);
}

void Imatrix::match(std::span<const TensorFacts> tensors, Notices& notices) {
  std::map<std::string, size_t> by_name;
  for (size_t i = 0; i < entries_.size(); ++i) by_name.emplace(entries_[i].name, i);

  auto strangers = by_name;
  std::optional<uint32_t> last_layer;
  for (const TensorFacts& tensor : tensors) {
    last_layer = std::max(last_layer, layer_of(tensor.name));
    std::optional<size_t>& chosen = entry_of_tensor_.emplace_back();
    for (const std::string& name : serving_names(tensor.name)) {
      const auto found = by_name.find(name);
      if (found == by_name.end()) continue;
      strangers.erase(name);
      const SummedEntry& entry = entries_[found->second];
      const uint64_t matrices = matrix_count(tensor.shape);
      const bool counts_fit = std::ranges::all_of(entry.terms, [&](const SummedEntry::Term& term) {
        return term.entry->counts.size() == 1 || term.entry->counts.size() == matrices;
      });
      if (entry.size() == matrices * row_length(tensor.shape) && counts_fit) {
        chosen = chosen.value_or(found->second);
      } else if (role_of(name) != Role::embedding) {  // Old files hold a meaningless entry for it.
        throw InputError(entry.path(),
                         "this importance matrix is for another model: {} has {} values, but a tensor of "
                         "shape {} needs {} x {}",
                         name, entry.size(), to_string(tensor.shape), matrices, row_length(tensor.shape));
      }
    }
  }
  if (strangers.empty()) return;

  std::vector<std::string> names;
  names.reserve(strangers.size());
  for (const auto& stranger : strangers) names.push_back(stranger.first);
  // A few strangers come from another converter's layout of the same model, as with DeepSeek's attn_kv_b.
  const bool deeper = std::ranges::any_of(names, [&](const std::string& name) { return layer_of(name) > last_layer; });
  if (deeper || names.size() * 4 > by_name.size()) {
    throw InputError(entries_[strangers.begin()->second].path(),
                     "this importance matrix is for another model: this one has no {}", list_names(names));
  }
  notices.push_back({"imatrix-extra-entries",
                     "the importance matrix has entries for tensors that the model lacks: " + list_names(names)});
}

void Imatrix::filter(const ImatrixOptions& options, std::span<TensorFacts> tensors, Notices& notices) {
  const bool including = !options.include_weights.empty();
  const std::vector<std::string>& parts = including ? options.include_weights : options.exclude_weights;
  for (const std::string& part : parts) {
    if (std::ranges::none_of(tensors, [&](const TensorFacts& tensor) { return has_part(tensor.name, {part}); })) {
      notices.push_back(
          {"option-matches-nothing", fmt::format("the importance matrix's filter {} matches no tensor", part)});
    }
  }

  std::vector<std::string> missed;
  std::set<size_t> used;
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::optional<size_t>& entry = entry_of_tensor_[i];
    if (has_part(tensors[i].name, parts) != including) {
      entry.reset();
    } else if (entry) {
      used.insert(*entry);
    } else if (expects_entry(tensors[i])) {
      missed.push_back(tensors[i].name);
    }
    tensors[i].has_importance = entry.has_value();
  }
  used_entries_ = static_cast<uint32_t>(used.size());
  if (!missed.empty())
    notices.push_back({"imatrix-missing-entries", "the importance matrix has no entry for " + list_names(missed)});
}

void Imatrix::check_values(std::span<const TensorFacts> tensors, Notices& notices) const {
  std::map<std::vector<uint64_t>, std::vector<std::string>> tensors_by_unseen;
  std::vector<std::string> blank;
  std::vector<float> columns;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const SummedEntry* entry = entry_of(i);
    if (entry == nullptr) continue;
    columns.resize(row_length(tensors[i].shape));
    const uint64_t matrices = matrix_count(tensors[i].shape);
    std::vector<uint64_t> unseen;
    for (uint64_t matrix = 0; matrix < matrices; ++matrix) {
      if (!entry->read_means(matrix, columns)) unseen.push_back(matrix);
    }
    if (!unseen.empty()) (unseen.size() == matrices ? blank : tensors_by_unseen[unseen]).push_back(tensors[i].name);
  }

  if (!blank.empty()) {
    notices.push_back({"imatrix-blank-entries",
                       "calibration saw nothing of these, so they get uniform importance: " + list_names(blank)});
  }
  std::vector<std::string> groups;
  groups.reserve(tensors_by_unseen.size());
  for (const auto& [experts, names] : tensors_by_unseen) {
    groups.push_back(fmt::format("{} of {}", list_numbers(experts), list_names(names)));
  }
  if (!groups.empty()) {
    notices.push_back({"imatrix-unused-experts",
                       "calibration never chose these experts, so they get uniform importance: " + join(groups, "; ")});
  }
}

const SummedEntry* Imatrix::entry_of(size_t tensor) const {
  const std::optional<size_t> entry = entry_of_tensor_.at(tensor);
  return entry ? &entries_[*entry] : nullptr;
}

void Imatrix::find_moments(std::span<const TensorFacts> tensors) {
  using Key = std::tuple<std::vector<const ImatrixEntry*>, uint64_t, uint64_t, Input>;
  std::map<Key, std::shared_ptr<const Moments>> shared;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const SummedEntry* entry = entry_of(i);
    const uint64_t columns = row_length(tensors[i].shape);
    if (entry == nullptr || columns % kUnit != 0) continue;
    std::vector<SummedEntry::Term> terms;
    std::vector<const ImatrixEntry*> holders;
    for (const SummedEntry::Term& term : entry->terms) {
      if (!term.entry->same_input) continue;
      holders.push_back(&term.file->index.entries[*term.entry->same_input]);
      terms.push_back({term.file, holders.back()});
    }
    if (terms.empty()) continue;
    const uint64_t matrices = matrix_count(tensors[i].shape);
    std::shared_ptr<const Moments>& moments = shared[{holders, columns, matrices, input_of(tensors[i])}];
    if (!moments) moments = std::make_shared<const Moments>(terms, columns, matrices, input_of(tensors[i]));
    moments_of_tensor_[i] = moments;
  }
}

bool Imatrix::read(size_t tensor, uint64_t matrix, std::span<float> columns) const {
  const SummedEntry* entry = entry_of(tensor);
  if (entry != nullptr) entry->read_means(matrix, columns);
  return entry != nullptr;
}

std::optional<float> Imatrix::input_count(size_t tensor, uint64_t matrix) const {
  const SummedEntry* entry = entry_of(tensor);
  if (entry == nullptr) return std::nullopt;
  std::optional<float> count;
  for (const SummedEntry::Term& term : entry->terms) {
    if (!term.file->index.legacy) count = count.value_or(0) + term.entry->count_of(matrix);
  }
  return count;
}

void Imatrix::describe(Metadata& metadata) const {
  if (empty()) return;
  const ImatrixFile& first = *files_.front();
  metadata.set("quantize.imatrix.file", first.file.path().filename().string());
  // A GGUF source may carry the keys of an earlier run. Its count of moments stays, as its copied tensors do.
  metadata.erase("quantize.imatrix.dataset");
  metadata.erase("quantize.imatrix.chunks_count");
  if (!first.index.dataset.empty()) metadata.set("quantize.imatrix.dataset", without_folders(first.index.dataset));
  metadata.set("quantize.imatrix.entries_count", used_entries_);
  uint64_t chunks = 0;
  for (const auto& file : files_) chunks += file->index.chunks;
  if (chunks > 0 && chunks <= std::numeric_limits<uint32_t>::max()) {
    metadata.set("quantize.imatrix.chunks_count", static_cast<uint32_t>(chunks));
  }
  std::set<const SummedEntry*> with_moments;
  for (size_t i = 0; i < moments_of_tensor_.size(); ++i) {
    if (moments_of_tensor_[i]) with_moments.insert(entry_of(i));
  }
  if (!with_moments.empty()) metadata.set(std::string(kMomentsCountKey), static_cast<uint32_t>(with_moments.size()));
}

std::vector<std::shared_ptr<const io::SourceFile>> Imatrix::files() const {
  std::vector<std::shared_ptr<const io::SourceFile>> sources;
  sources.reserve(files_.size());
  for (const auto& file : files_) sources.push_back(file->source);
  return sources;
}

}  // namespace togguf::quant
