#include "tests/fuzz/target.h"
#include "tools/ollama/modelfile.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) { require(!tools::parse_modelfile(bytes, "Modelfile").from.empty()); }

std::vector<std::string> seeds() {
  return {
      "# note\nFROM ./model\nADAPTER \"a b\"\nDRAFT d\nTEMPLATE \"\"\"{{ .Prompt }}\n\"\"\"\nsystem Be brief.\nLICENSE "
      "MIT\n",
      "FROM m\nPARAMETER temperature 0.5\nPARAMETER num_ctx 8\nPARAMETER use_mmap true\nPARAMETER stop \"<end>\"\n",
      "FROM m\nMESSAGE user Hello\nRENDERER r\nPARSER p\nREQUIRES 0.14.0\n"};
}

}  // namespace togguf::fuzz
