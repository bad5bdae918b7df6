#include "io/store/s3/profile.h"

#include <cstdlib>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "io/store/named_text.h"

namespace togguf::io::s3 {
namespace {

using Sections = std::map<std::string, Profile::Section>;

Path shared_file(const char* override_name, std::string_view name) {
  const std::string path = variable(override_name).value_or("~/.aws/" + std::string(name));
  if (!path.starts_with("~/")) return path;
  const std::optional<std::string> home = variable("HOME");
  return home ? Path(*home) / path.substr(2) : Path();
}

// [profile  "a b"] is "profile a b".
std::string section_title(std::string_view text) {
  text = trim(text);
  const size_t gap = text.find_first_of(" \t");
  if (gap == std::string_view::npos) return std::string(text);
  std::string_view name = trim(text.substr(gap));
  if (name.size() > 1 && name.front() == name.back() && (name[0] == '"' || name[0] == '\'')) {
    name = name.substr(1, name.size() - 2);
  }
  return fmt::format("{} {}", text.substr(0, gap), name);
}

// INI as Python's configparser reads it, with AWS's one level of nesting by indentation. An error quotes no line,
// because it may hold a secret.
Sections read_sections(const Path& path) {
  std::error_code absent;
  if (!std::filesystem::exists(path, absent) || std::filesystem::is_directory(path, absent)) return {};
  Sections sections;
  Profile::Section* section = nullptr;
  std::string outer_key;
  size_t outer_indent = 0;
  size_t number = 0;
  for (const std::string& whole_line : split(read_named_text(path, 4 << 20), '\n')) {
    ++number;
    const std::string_view line = trim(whole_line);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t indent = whole_line.find_first_not_of(" \t");
    const bool is_nested = !outer_key.empty() && indent > outer_indent;
    if (const size_t end = line.find(']'); !is_nested && line[0] == '[' && end != std::string_view::npos) {
      section = &sections[section_title(line.substr(1, end - 1))];
      outer_key.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (is_nested && equals == std::string_view::npos) continue;
    if (section == nullptr || equals == std::string_view::npos) {
      throw InputError(Code{"bad-settings"}, path, "line {} is neither a [section] nor a setting within one", number);
    }
    const std::string key = lower_case(trim(line.substr(0, equals)));
    (*section)[is_nested ? fmt::format("{}.{}", outer_key, key) : key] = trim(line.substr(equals + 1));
    if (!is_nested) std::tie(outer_key, outer_indent) = std::pair(key, indent);
  }
  return sections;
}

std::optional<std::string> setting_in(const Profile::Section& section, std::string_view key) {
  const auto found = section.find(key);
  return found == section.end() || found->second.empty() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* text = std::getenv(name);
  // A value from a file, as of a Kubernetes secret, often ends with a line break.
  const std::string_view value = trim(text == nullptr ? "" : text);
  return value.empty() ? std::nullopt : std::optional(std::string(value));
}

Profile Profile::load() {
  Profile profile;
  profile.name_ = variable("AWS_PROFILE").value_or(variable("AWS_DEFAULT_PROFILE").value_or("default"));
  const Path config_path = shared_file("AWS_CONFIG_FILE", "config");
  const Path credentials_path = shared_file("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  Sections config = read_sections(config_path);
  Sections credentials = read_sections(credentials_path);
  const std::string title = "profile " + profile.name_;
  if (profile.name_ != "default" && !config.contains(title) && !credentials.contains(profile.name_)) {
    throw Error(Code{"bad-settings"}, "the AWS profile '{}' is in neither {} nor {}", profile.name_,
                config_path.string(), credentials_path.string());
  }
  profile.credentials_ = credentials[profile.name_];
  profile.config_ = config[profile.name_ == "default" && !config.contains(title) ? "default" : title];
  if (const auto services = profile.find("services")) {
    if (!config.contains("services " + *services)) {
      throw InputError(Code{"bad-settings"}, config_path, "has no [services {}], which the profile '{}' refers to",
                       *services, profile.name_);
    }
    profile.services_ = config["services " + *services];
  }
  return profile;
}

std::optional<std::string> Profile::find(std::string_view key) const {
  const std::optional<std::string> found = in_credentials_file(key);
  return found ? found : in_config_file(key);
}

std::optional<std::string> Profile::in_credentials_file(std::string_view key) const {
  return setting_in(credentials_, key);
}
std::optional<std::string> Profile::in_config_file(std::string_view key) const { return setting_in(config_, key); }
std::optional<std::string> Profile::in_services(std::string_view key) const { return setting_in(services_, key); }

}  // namespace togguf::io::s3
