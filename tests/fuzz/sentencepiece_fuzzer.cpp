#include <protozero/pbf_writer.hpp>

#include "families/tokenizer/sentencepiece.h"
#include "tests/fuzz/target.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) {
  families::check_character_map(families::parse_sentencepiece(bytes, "tokenizer.model"));
}

std::vector<std::string> seeds() {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  for (const char* text : {"<unk>", "a", "▁b", "<0x0A>"}) {
    protozero::pbf_writer piece(model, 1);
    piece.add_string(1, text);
    piece.add_float(2, -1);
    piece.add_enum(3, 1);
  }
  protozero::pbf_writer(model, 2).add_enum(3, 2);
  protozero::pbf_writer(model, 3).add_bool(3, true);
  return {bytes};
}

}  // namespace togguf::fuzz
