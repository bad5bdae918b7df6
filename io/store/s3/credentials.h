#pragma once

#include <ctime>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/store/s3/profile.h"

namespace togguf::io::s3 {

struct Credentials {
  std::string key_id = {};
  std::string secret = {};
  std::string token = {};
  std::optional<std::time_t> expiry = {};

  bool operator==(const Credentials&) const = default;
};

// Looks in the AWS_* variables, the credentials file, the profile's credential_process and the config file, in that
// order. It asks no metadata service, nor any other. Thread-safe.
class CredentialSource {
 public:
  explicit CredentialSource(const Profile& profile);

  // Nothing if there are none: requests then go unsigned. Runs the process again when its last answer nears expiry.
  std::optional<Credentials> current();
  // After a server has called them expired: looks again. False if that gave the same ones.
  bool renew(const Credentials& refused);
  // Such as "the AWS profile 'work'". Empty without credentials.
  std::string origin() const;

 private:
  void look_up(const Profile& profile);

  mutable std::mutex mutex_;
  std::optional<Credentials> credentials_;
  std::string origin_;
  std::time_t renew_at_ = 0;
};

// The words of a credential_process line, split as a POSIX shell would, with nothing expanded.
std::vector<std::string> split_command(std::string_view line);

}  // namespace togguf::io::s3
