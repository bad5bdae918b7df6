#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/store/s3/profile.h"

namespace togguf::io::s3 {

// Where a bucket's objects are: "SCHEME://HOST" + path + "/" + key.
struct Address {
  std::string scheme;
  std::string host;  // with its port, unless that is the scheme's own
  std::string path;  // "/bucket", or empty where the host names the bucket
};

// The server, as the AWS_* variables and the profile describe it.
class Endpoint {
 public:
  explicit Endpoint(const Profile& profile);

  const std::string& region() const { return region_; }
  const std::optional<std::string>& ca_bundle() const { return ca_bundle_; }
  Address address_of(const std::string& bucket, std::string_view region) const;

 private:
  std::string region_;
  std::optional<Address> custom_;
  std::string style_;
  std::optional<std::string> ca_bundle_;
  bool is_fips_ = false;
  bool is_dual_stack_ = false;
};

// Whether it can go into a host's name.
bool is_region(std::string_view text);

}  // namespace togguf::io::s3
