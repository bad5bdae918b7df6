#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace togguf {

class Sha256 {
 public:
  Sha256();

  void add(const void* bytes, size_t size);
  // 64 lower-case hexadecimal digits.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);
// The 40 digits that Git names a file with these bytes by.
std::string git_blob_id(std::string_view bytes);

}  // namespace togguf
