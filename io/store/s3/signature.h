#pragma once

#include <ctime>
#include <map>
#include <string>
#include <string_view>

#include "io/store/s3/credentials.h"

// AWS Signature Version 4. libcurl's own sorts and encodes wrongly before 8.1.
namespace togguf::io::s3 {

using Fields = std::map<std::string, std::string>;

// Encoded and sorted, so that it serves both the URL and the signature.
std::string query_string(const Fields& query);

struct Signable {
  std::string_view method;
  std::string_view path;   // encoded
  std::string_view query;  // from query_string()
  std::string_view body_sha256;
  std::string_view region;
  std::time_t time = 0;
};

// Signs all of `headers`, whose names are in lower case and include "host", and adds those of the signature.
void sign(const Signable& request, const Credentials& credentials, Fields& headers);

}  // namespace togguf::io::s3
