#include "base/metadata.h"
#include "quant/importance/imatrix_file.h"
#include "tests/fuzz/target.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) {
  for (const quant::ImatrixEntry& entry : quant::read_imatrix_index(io::File::open_to_read(as_file(bytes))).entries) {
    require(entry.offset <= bytes.size() && entry.size <= (bytes.size() - entry.offset) / sizeof(float));
  }
}

std::vector<std::string> seeds() {
  const auto field = [](auto number) { return std::string(Value(number).encoded_items()); };
  const std::string legacy = field(1) + field(1) + "w" + field(3) + field(2) + field(0.5F) + field(2.0F);
  return {legacy, legacy + field(7) + field(4) + "text"};
}

}  // namespace togguf::fuzz
