#include "tools/release/origin.h"

#include <algorithm>
#include <cctype>

#include "io/store/hub_cache.h"

namespace togguf::tools {
namespace {

constexpr size_t kLongestModelName = 96;

bool suits_a_file_name(unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-'; }

std::string as_file_name(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return !suits_a_file_name(c); }, '-');
  name.erase(0, name.find_first_not_of(".-"));
  return name.empty() ? "model" : name.substr(0, kLongestModelName);
}

std::vector<std::string> texts_of_key(const Metadata& metadata, std::string_view key) {
  const Value* value = metadata.find(key);
  const std::vector<std::string_view> texts = value != nullptr ? value->texts() : std::vector<std::string_view>();
  return {texts.begin(), texts.end()};
}

// A GGUF's keys name what it was made from, and a cached GGUF's repository is no base model.
void find_repository(const pipeline::Source& source, RecordedSource& origin) {
  const Metadata& metadata = source.model.metadata;
  origin.repository = metadata.text("general.source.huggingface.repository").value_or("");
  origin.commit = metadata.text("general.source.huggingface.revision").value_or("");
  if (!origin.repository.empty() || source.is_gguf) return;
  origin.repository = io::repository_of(source.path).value_or("");
  if (!origin.repository.empty()) origin.commit = weakly_canonical(source.path).filename();
}

}  // namespace

RecordedSource describe_origin(const ReleaseOptions& options, const pipeline::Source& source) {
  if (options.name && as_file_name(*options.name) != *options.name) {
    throw UsageError("'{}' is no name for files: use up to {} letters, digits and _.-", *options.name,
                     kLongestModelName);
  }
  if (options.base_model && !io::is_repository_id(*options.base_model)) {
    throw UsageError("'{}' is not a repository's org/name", *options.base_model);
  }
  const Metadata& metadata = source.model.metadata;
  RecordedSource origin = {.is_merged = !options.convert.checkpoint.loras.empty(),
                           .tags = texts_of_key(metadata, "general.tags"),
                           .languages = texts_of_key(metadata, "general.languages")};
  find_repository(source, origin);
  if (!io::is_repository_id(origin.repository)) origin.repository = origin.commit = "";

  const Path whole = io::is_remote(source.path) ? source.path : weakly_canonical(absolute(source.path));
  const Path local_name = (whole / "").parent_path().filename();
  if (options.convert.source.string().starts_with("hf://") && (source.is_gguf || !io::repository_of(source.path))) {
    origin.argument = options.convert.source;  // a file or a folder within a repository
  } else {
    origin.argument = origin.commit.empty() || source.is_gguf
                          ? local_name.string()
                          : fmt::format("hf://{}@{}", origin.repository, origin.commit);
  }
  if (options.base_model && *options.base_model != origin.repository) {
    origin.repository = *options.base_model;
    origin.commit.clear();
  }

  std::string name = local_name;
  if (source.is_gguf) name = metadata.text("general.name").value_or(local_name.stem().native());
  if (!origin.repository.empty()) name = Path(origin.repository).filename();
  origin.name = options.name.value_or(as_file_name(name));

  for (const auto& [field, key] : {std::pair{"license", "general.license"},
                                   {"license_name", "general.license.name"},
                                   {"license_link", "general.license.link"}}) {
    if (const auto text = metadata.text(key)) origin.license[field] = *text;
  }
  return origin;
}

}  // namespace togguf::tools
