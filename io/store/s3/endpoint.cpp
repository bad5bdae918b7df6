#include "io/store/s3/endpoint.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "io/store/http/url.h"

namespace togguf::io::s3 {
namespace {

constexpr Code kBadEndpointSettings = {"bad-settings"};

std::optional<std::string> first_of(std::initializer_list<std::optional<std::string>> candidates) {
  const auto* found = std::ranges::find_if(candidates, [](const auto& value) { return value.has_value(); });
  return found == candidates.end() ? std::nullopt : *found;
}

bool is_switched_on(const Profile& profile, const char* name, std::string_view key) {
  return lower_case(first_of({variable(name), profile.find(key)}).value_or("")) == "true";
}

Address parse_endpoint(const std::string& text) {
  const std::optional<http::Url> url = http::Url::parse(text);
  if (!url || text.find_first_of("@?#") != std::string::npos) {
    throw Error(kBadEndpointSettings,
                "the S3 endpoint (AWS_ENDPOINT_URL, or the profile's endpoint_url) must be http://HOST[:PORT] or "
                "https://HOST[:PORT], with no user or query");
  }
  return {url->scheme, url->authority, url->path.substr(0, url->path.find_last_not_of('/') + 1)};
}

bool is_host_label(std::string_view text) {
  const auto is_allowed = [](unsigned char c) { return std::islower(c) != 0 || std::isdigit(c) != 0 || c == '-'; };
  return !text.empty() && text.size() <= 63 && std::ranges::all_of(text, is_allowed);
}

}  // namespace

bool is_region(std::string_view text) { return is_host_label(replace_all(lower_case(text), "_", "-")); }

Endpoint::Endpoint(const Profile& profile)
    : region_(first_of({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile.find("region")})
                  .value_or("us-east-1")),
      style_(profile.find("s3.addressing_style").value_or("auto")),
      ca_bundle_(first_of({variable("AWS_CA_BUNDLE"), profile.find("ca_bundle")})),
      is_fips_(is_switched_on(profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint")),
      is_dual_stack_(is_switched_on(profile, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint")) {
  if (!is_region(region_)) throw Error(kBadEndpointSettings, "'{}' is not the name of an AWS region", region_);
  if (style_ != "auto" && style_ != "path" && style_ != "virtual") {
    throw Error(kBadEndpointSettings, "the AWS profile '{}' has the addressing_style '{}', not auto, path or virtual",
                profile.name(), style_);
  }
  if (is_switched_on(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls")) return;
  if (const auto url = first_of({variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                                 profile.in_services("s3.endpoint_url"), profile.find("endpoint_url")})) {
    custom_ = parse_endpoint(*url);
  }
}

Address Endpoint::address_of(const std::string& bucket, std::string_view region) const {
  Address address = custom_.value_or(
      Address{.scheme = "https",
              .host = fmt::format("s3{}{}.{}.amazonaws.com{}", is_fips_ ? "-fips" : "",
                                  is_dual_stack_ ? ".dualstack" : "", region, region.starts_with("cn-") ? ".cn" : "")});
  // A wildcard certificate does not cover a bucket with a dot in its name.
  const bool fits_a_host = is_host_label(address.scheme == "https" ? bucket : replace_all(bucket, ".", "-"));
  if (fits_a_host && (style_ == "virtual" || (style_ == "auto" && !custom_))) {
    address.host = bucket + "." + address.host;
  } else {
    address.path += "/" + bucket;
  }
  return address;
}

}  // namespace togguf::io::s3
