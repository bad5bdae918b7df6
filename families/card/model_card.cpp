#include "families/card/model_card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"
#include "families/card/model_name.h"
#include "io/gguf/known_keys.h"
#include "io/os/file.h"
#include "io/store/hub_cache.h"
#include "io/store/json_file.h"
#include "io/store/remote/remote.h"

namespace togguf::families {
namespace {

constexpr uint64_t kMaxCardBytes = 16 << 20;
constexpr size_t kMaxFrontMatterBytes = 1 << 20;
constexpr size_t kMaxCardFieldBytes = 64 << 10;
// Of base models, and of data sets. Each takes four keys.
constexpr size_t kMaxCardSources = 500;
constexpr std::string_view kHubAddress = "https://huggingface.co/";

// A card's field, which may also have the prefix "model_", and its key below "general.".
constexpr auto kCardFields = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"name", "name"},
    {"author", "author"},
    {"creator", "author"},
    {"version", "version"},
    {"organization", "organization"},
    {"description", "description"},
    {"basename", "basename"},
    {"finetune", "finetune"},
    {"size_label", "size_label"},
    {"license", "license"},
    {"license_name", "license.name"},
    {"license_link", "license.link"},
    {"url", "source.url"},
    {"doi", "source.doi"},
    {"uuid", "source.uuid"},
    {"repo_url", "source.repo_url"},
});

constexpr auto kSamplingFields =
    std::to_array<std::string_view>({"temperature", "top_k", "top_p", "min_p", "xtc_probability", "xtc_threshold",
                                     "penalty_last_n", "penalty_repeat", "mirostat", "mirostat_tau", "mirostat_eta"});

// The first source to give a key wins.
void offer_general(Metadata& metadata, std::string_view name, Value value) {
  const std::string key = fmt::format("general.{}", name);
  if (!metadata.has(key) && value.size() > 0 && value != Value("")) metadata.set(key, std::move(value));
}

YAML::Node read_front_matter(const Path& card) {
  const std::string text = io::read_text(card, kMaxCardBytes);
  const size_t start = text.find_first_not_of(" \n");
  if (start == std::string::npos || text.compare(start, 3, "---") != 0) return YAML::Node(YAML::NodeType::Map);
  const size_t end = text.find("\n---", start);
  if (end > kMaxFrontMatterBytes) {
    throw InputError(card, "its front matter has no closing --- within {}", format_bytes(kMaxFrontMatterBytes));
  }
  const YAML::Node fields = YAML::Load(replace_all(text.substr(0, end + 1), "\t", "  "));
  if (fields.IsNull()) return YAML::Node(YAML::NodeType::Map);
  if (!fields.IsMap()) throw InputError(card, "its front matter should hold fields, one a line");
  return fields;
}

class ModelCard {
 public:
  explicit ModelCard(Path path) : path_(std::move(path)), fields_(read_front_matter(path_)) {}

  Metadata keys() const {
    Metadata keys;
    for (const auto& [field, key] : kCardFields) {
      offer_general(keys, key, join(texts({field}), ","));
      offer_general(keys, key, join(texts({fmt::format("model_{}", field)}), ","));
    }
    add_sources(keys, "base_model", texts({"base_model", "base_models"}), "");
    add_sources(keys, "dataset", texts({"datasets", "dataset"}), "datasets/");
    offer_general(keys, "tags", texts({"tags", "pipeline_tag"}));
    offer_general(keys, "languages", texts({"language", "languages"}));
    return keys;
  }

 private:
  // Each field may be one text or a list. Anything else is someone's private extension.
  std::vector<std::string> texts(std::initializer_list<std::string_view> names) const {
    std::vector<std::string> found;
    size_t bytes = 0;
    for (const std::string_view name : names) {
      const auto add = [&](const YAML::Node& node) {
        if (!node.IsScalar()) return;
        bytes += node.Scalar().size() + 1;
        if (bytes > kMaxCardFieldBytes || !is_utf8(node.Scalar())) {
          throw InputError(path_, "{} should be UTF-8 of at most {}", name, format_bytes(kMaxCardFieldBytes));
        }
        if (std::ranges::count(found, node.Scalar()) == 0) found.push_back(node.Scalar());
      };
      const YAML::Node field = fields_[std::string(name)];
      if (!field) continue;
      add(field);
      if (!field.IsSequence()) continue;
      for (const YAML::Node& item : field) add(item);
    }
    return found;
  }

  void add_sources(Metadata& keys, std::string_view kind, const std::vector<std::string>& ids,
                   std::string_view section) const {
    if (ids.empty()) return;
    if (ids.size() > kMaxCardSources) throw InputError(path_, "lists more than {} of {}", kMaxCardSources, kind);
    offer_general(keys, fmt::format("{}.count", kind), static_cast<uint32_t>(ids.size()));
    const std::string address = fmt::format("{}{}", kHubAddress, section);
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto offer = [&](std::string_view key, const std::string& text) {
        offer_general(keys, fmt::format("{}.{}.{}", kind, i, key), text);
      };
      const std::string id = ids[i].starts_with(address) ? ids[i].substr(address.size()) : ids[i];
      if (id.find("://") != std::string::npos) {
        offer("repo_url", id);
        continue;
      }
      // Trainers write the local path of a base model here.
      const bool is_local = id.starts_with('/') || id.starts_with('.') || std::ranges::count(id, '/') > 1;
      const ModelName parsed = parse_model_name(is_local ? Path(id).filename().string() : id, 0);
      offer("name", parsed.name);
      offer("version", parsed.version);
      offer("organization", parsed.organization);
      if (!parsed.organization.empty()) offer("repo_url", address + id);
    }
  }

  const Path path_;
  const YAML::Node fields_;
};

void add_card_keys(const Path& card, Metadata& metadata, Notices& notices) {
  if (!io::is_file(card)) return;
  try {
    metadata.fill_from(ModelCard(card).keys());
  } catch (const YAML::Exception& error) {
    notices.push_back({"model-card-ignored", fmt::format("{}: line {}: {}; the model card is ignored", card.string(),
                                                         error.mark.line + 1, error.msg)});
  } catch (const Error& error) {
    notices.push_back({"model-card-ignored", fmt::format("{}; the model card is ignored", error.what())});
  }
}

void add_sampling_keys(const Path& file, Metadata& metadata, Notices& notices) {
  try {
    const Json config = io::load_json_if_present(file);
    for (const std::string_view field : kSamplingFields) {
      const std::optional<Json> value = config.find(field);
      if (!value) continue;
      if (!std::isfinite(value->as<float>())) throw value->error("should be finite");
      const std::string key = fmt::format("sampling.{}", field == "temperature" ? "temp" : field);
      const bool whole = io::known_key_type("general." + key, "")->item == ValueType::i32;
      offer_general(metadata, key, whole ? Value(value->as<int32_t>()) : Value(value->as<float>()));
    }
  } catch (const Error& error) {
    notices.push_back({"sampling-defaults-ignored", fmt::format("{}; sampling defaults may be missing", error.what())});
  }
}

// A fine-tune's config often still names its base, so the cache's own record comes first.
std::string id_of_model(const Path& folder) {
  if (std::optional<std::string> repository = io::repository_of(folder)) return *std::move(repository);
  const std::optional<Json> stated = io::load_json_if_present(folder / "config.json").find("_name_or_path");
  std::string id = stated && stated->is_string() ? stated->as<std::string>() : "";
  const bool is_path = id.find_first_of("./~") == 0 || id.ends_with('/') || id.find('\\') != std::string::npos;
  if (!id.empty() && !is_path && std::ranges::count(id, '/') <= 1) return id;
  return std::filesystem::absolute(folder / "").lexically_normal().parent_path().filename();
}

// "8x13B" counts the shared weights and one expert, as llama.cpp's converter does.
std::string size_label_of(const Model& model) {
  uint64_t experts = 0;
  uint64_t parameters = 0;
  for (const ModelTensor& tensor : model.tensors) {
    const Shape& shape = tensor.view.shape();
    const bool is_experts = tensor.name.find("_exps.") != std::string::npos && shape.size() > 1 && shape[0] > 0;
    if (is_experts) experts = shape[0];
    parameters += element_count(shape) / (is_experts ? experts : 1);
  }
  return (experts > 0 ? fmt::format("{}x", experts) : "") + parameter_label(parameters);
}

}  // namespace

void add_hub_origin(const Path& source, Metadata& metadata, Notices& notices) {
  const std::optional<io::HubOrigin> origin = io::hub_origin(source);
  if (!origin) return;
  metadata.set("general.source.huggingface.repository", origin->repository);
  metadata.set("general.source.huggingface.revision", origin->commit);
  offer_general(metadata, "source.repo_url", fmt::format("{}{}", kHubAddress, origin->repository));
  if (origin->is_listed || !io::is_folder(source)) return;
  notices.push_back({"hub-unlisted", fmt::format("{}: the server lists no files, so any in additional_chat_templates "
                                                 "are left out",
                                                 source.string())});
}

void add_general_metadata(const Path& folder, Model& model, Notices& notices) {
  Metadata& metadata = model.metadata;
  add_card_keys(folder / "README.md", metadata, notices);

  // An adapter's or a projector's name states the size of the model that it belongs to.
  const bool is_whole = metadata.text("general.type").value_or("model") == "model";
  uint64_t parameters = 0;
  for (const ModelTensor& tensor : model.tensors) parameters += element_count(tensor.view.shape());
  const std::string id = id_of_model(folder);
  const ModelName name = parse_model_name(is_utf8(id) ? id : metadata.architecture(), is_whole ? parameters : 0);
  offer_general(metadata, "name", name.name);
  offer_general(metadata, "organization", name.organization);
  offer_general(metadata, "basename", name.basename);
  offer_general(metadata, "finetune", name.finetune);
  offer_general(metadata, "version", name.version);
  offer_general(metadata, "size_label", name.size_label);
  offer_general(metadata, "size_label", size_label_of(model));
  if (is_whole) add_sampling_keys(folder / "generation_config.json", metadata, notices);
}

}  // namespace togguf::families
