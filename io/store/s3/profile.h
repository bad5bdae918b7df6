#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace togguf::io::s3 {

// Nothing for a variable that is unset or empty.
std::optional<std::string> variable(const char* name);

// What AWS's two shared files say of the profile that AWS_PROFILE names, or of "default".
class Profile {
 public:
  // Missing files are no error, but a profile that is named and in neither is.
  static Profile load();

  const std::string& name() const { return name_; }
  // The credentials file wins. A nested setting is "s3.addressing_style".
  std::optional<std::string> find(std::string_view key) const;
  std::optional<std::string> in_credentials_file(std::string_view key) const;
  std::optional<std::string> in_config_file(std::string_view key) const;
  // In the [services NAME] section that the profile refers to.
  std::optional<std::string> in_services(std::string_view key) const;

  using Section = std::map<std::string, std::string, std::less<>>;

 private:
  std::string name_;
  Section credentials_;
  Section config_;
  Section services_;
};

}  // namespace togguf::io::s3
