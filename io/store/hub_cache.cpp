#include "io/store/hub_cache.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "io/checkpoint/weight_files.h"
#include "io/os/file.h"
#include "io/store/json_file.h"
#include "io/store/remote/remote.h"

namespace togguf::io {
namespace {

constexpr std::string_view kRepositoryPrefix = "models--";

// The files that change what a conversion writes, besides the weights, as a shell's patterns.
constexpr auto kSettingFiles = std::to_array<const char*>(
    {"config.json", "adapter_config.json", "generation_config.json", "tokenizer.json", "tokenizer.model",
     "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja",
     "additional_chat_templates/*.jinja", "modules.json", "[0-9]_*/config.json"});
// They count only where the first is lacking.
constexpr auto kStandInFiles = std::to_array<std::pair<const char*, const char*>>(
    {{"tokenizer.json", "merges.txt"}, {"chat_template.jinja", "chat_template.json"}});
constexpr auto kVocabularyFiles = std::to_array<std::string_view>(
    {"tokenizer.json", "tokenizer.model", "sentencepiece.bpe.model", "spiece.model", "vocab.json", "vocab.txt",
     "tiktoken.model", "tekken.json", "tokenizer.model.v3", "tokenizer.model.v7", "tokenizer.model.v7m1",
     "tokenizer.model.v1", "tokenizer.model.v2"});

bool is_there(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// As Python's expanduser and then expandvars, which huggingface_hub applies: an unset variable stays as it is written.
Path expanded_path(std::string text) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && (text == "~" || text.starts_with("~/"))) text.replace(0, 1, home);
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const bool braced = text.compare(at, 2, "${") == 0;
    const size_t first = at + (braced ? 2 : 1);
    size_t end = first;
    while (end < text.size() && (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_')) ++end;
    const char* value = std::getenv(text.substr(first, end - first).c_str());
    if (value == nullptr || (braced && text.compare(end, 1, "}") != 0)) {
      at = first;
      continue;
    }
    text.replace(at, end + (braced ? 1 : 0) - at, value);
    at += std::string_view(value).size();
  }
  return text;
}

bool is_hub_name(std::string_view name) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, allowed);
}

// Every file of the commit, if huggingface_hub noted them. It too ignores a listing that it cannot read.
std::set<std::string> listed_files(const Path& snapshot) {
  std::set<std::string> names;
  try {
    const Json tree =
        load_json(snapshot.parent_path().parent_path() / "trees" / (snapshot.filename().string() + ".json"));
    for (const auto& [name, entry] : tree.at("files").members()) names.emplace(name);
  } catch (const Error&) {
    return {};
  }
  return names;
}

// The files without which nothing converts.
std::set<std::string> missing_essentials(const Path& snapshot, const std::set<std::string>& listed) {
  const bool is_adapter = is_there(snapshot / "adapter_config.json") || listed.contains("adapter_config.json");
  const std::string stem = is_adapter ? "adapter_model" : "model";
  const WeightFiles weights = is_there(snapshot) ? find_weight_files(snapshot, stem) : WeightFiles();
  std::set<std::string> missing(weights.missing.begin(), weights.missing.end());
  if (weights.names.empty()) {
    for (const std::string& name : listed) {
      if (name.starts_with(stem) && name.find(".safetensors") != std::string::npos) missing.insert(name);
    }
    if (missing.empty()) missing.insert("the weights (*.safetensors or *.bin)");
  }
  if (is_adapter) return missing;
  if (!is_there(snapshot / "config.json") && !is_there(snapshot / "params.json")) missing.insert("config.json");
  if (std::ranges::none_of(kVocabularyFiles, [&](std::string_view name) { return is_there(snapshot / name); })) {
    const auto* known = std::ranges::find_if(kVocabularyFiles,
                                             [&](std::string_view name) { return listed.contains(std::string(name)); });
    missing.emplace(known == kVocabularyFiles.end() ? "the tokenizer (tokenizer.json or another)" : *known);
  }
  return missing;
}

// The first variable that is set decides.
Path first_set_place(std::initializer_list<std::pair<const char*, const char*>> places, const char* otherwise) {
  for (const auto& [variable, below] : places) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return *below == '\0' ? expanded_path(value) : expanded_path(value) / below;
  }
  return otherwise;
}

std::optional<std::string> id_of_repository(const Path& repository) {
  const std::string name = repository.filename();
  if (!name.starts_with(kRepositoryPrefix)) return std::nullopt;
  return replace_all(name.substr(kRepositoryPrefix.size()), "--", "/");
}

}  // namespace

Path hub_cache_root() {
  return first_set_place({{"HF_HUB_CACHE", ""},
                          {"HUGGINGFACE_HUB_CACHE", ""},
                          {"HF_HOME", "hub"},
                          {"XDG_CACHE_HOME", "huggingface/hub"},
                          {"HOME", ".cache/huggingface/hub"}},
                         ".cache/huggingface/hub");
}

Path hub_token_path() {
  return first_set_place({{"HF_TOKEN_PATH", ""},
                          {"HF_HOME", "token"},
                          {"XDG_CACHE_HOME", "huggingface/token"},
                          {"HOME", ".cache/huggingface/token"}},
                         ".cache/huggingface/token");
}

bool is_repository_id(std::string_view id) {
  const size_t slash = id.find('/');
  return is_hub_name(id.substr(0, slash)) && (slash == std::string_view::npos || is_hub_name(id.substr(slash + 1)));
}

Path snapshot_of(const Path& repository, const std::string& revision) {
  const Path snapshots = repository / "snapshots";
  const Path ref = repository / "refs" / (revision.empty() ? "main" : revision);
  if (is_there(ref)) {
    const std::string text = read_text(ref, 1024);
    const std::string_view commit = trim(text);
    if (!is_hub_name(commit)) throw InputError(ref, "should hold a commit; download the model again");
    return snapshots / commit;
  }
  // A download of one commit writes no ref.
  std::vector<std::string> commits;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(snapshots, ignored)) {
    const std::string commit = entry.path().filename();
    if (is_hub_name(commit) && commit.starts_with(revision)) commits.push_back(commit);
  }
  if (commits.size() == 1) return snapshots / commits.front();
  std::ranges::sort(commits);
  if (commits.empty()) throw InputError(repository, "has no snapshot of {}; download it", ref.filename().string());
  throw InputError(repository, "has several snapshots; choose one as org/name@COMMIT from {}", join(commits));
}

Path whole_snapshot_of(const Path& repository, const std::string& revision, const std::string& id) {
  Path snapshot = snapshot_of(repository, revision);
  const std::set<std::string> listed = listed_files(snapshot);
  std::set<std::string> missing = missing_essentials(snapshot, listed);
  for (const std::string& name : listed) {
    const auto matches = [&](const char* pattern) { return fnmatch(pattern, name.c_str(), FNM_PATHNAME) == 0; };
    if (std::ranges::any_of(kSettingFiles, matches) && !is_there(snapshot / name)) missing.insert(name);
  }
  for (const auto& [usual, name] : kStandInFiles) {
    if (!listed.contains(usual) && listed.contains(name) && !is_there(snapshot / name)) missing.insert(name);
  }
  if (missing.empty()) return snapshot;
  throw InputError(snapshot, "is a partial download, which `hf download {}` finishes. Missing: {}", id,
                   join({missing.begin(), missing.end()}));
}

Path locate_source(const Path& source) {
  if (is_remote(source)) {
    prepare_remote_source(source);
    return source;
  }
  std::error_code error;
  if (std::filesystem::exists(source, error)) {
    const std::optional<std::string> id = id_of_repository(std::filesystem::canonical(source, error));
    return id && is_there(source / "snapshots") ? whole_snapshot_of(source, "", *id) : source;
  }
  if (error) throw SystemError(source, "open", error.value());

  const std::string text = source;
  const std::string id = text.substr(0, text.find('@'));
  const std::string revision = text.substr(std::min(id.size() + 1, text.size()));
  if (!is_repository_id(id) || id.ends_with(".gguf") || revision.find("..") != std::string::npos ||
      revision.starts_with('/')) {
    throw InputError(source, "no such file or folder");
  }
  const Path root = hub_cache_root();
  const Path repository = root / (std::string(kRepositoryPrefix) + replace_all(id, "/", "--"));
  if (!is_there(repository)) {
    throw InputError(source,
                     "no such folder, nor a model in the Hugging Face cache ({}); `hf download {}` would fetch it{}",
                     root.string(), id,
                     id.find('/') == std::string::npos ? "" : fmt::format(", and hf://{} reads it from the Hub", text));
  }
  return whole_snapshot_of(repository, revision, id);
}

std::optional<std::string> repository_of(const Path& folder) {
  if (const std::optional<HubOrigin> origin = hub_origin(folder)) {
    return origin->name.empty() ? std::optional(origin->repository) : std::nullopt;
  }
  std::error_code ignored;
  const Path snapshots = std::filesystem::canonical(folder, ignored).parent_path();
  return snapshots.filename() == "snapshots" ? id_of_repository(snapshots.parent_path()) : std::nullopt;
}

}  // namespace togguf::io
