#include "base/utf8.h"

#include <openssl/asn1.h>

namespace togguf {

bool is_utf8(std::string_view text) {
  // With no destination, this only checks.
  return text.empty() || ASN1_mbstring_copy(nullptr, reinterpret_cast<const unsigned char*>(text.data()),
                                            static_cast<int>(text.size()), MBSTRING_UTF8, B_ASN1_UTF8STRING) > 0;
}

}  // namespace togguf
