#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>

#include "tests/fuzz/target.h"

namespace togguf::fuzz {

Path as_file(std::string_view bytes) {
  static const io::File file(fmt::format("/proc/self/fd/{}", memfd_create("input", 0)), O_RDWR);
  file.write_at(0, bytes);
  file.resize(bytes.size());
  return file.path();
}

void require(bool promise) {
  if (!promise) std::abort();
}

void require_inside_file(const io::StoredTensor& tensor) {
  const io::ByteRange& bytes = tensor.bytes;
  require(bytes.offset <= bytes.file->size && bytes.size <= bytes.file->size - bytes.offset);
  __uint128_t span = element_count(tensor.shape);
  if (!tensor.strides.empty()) {
    span = 1;
    for (size_t i = 0; i < tensor.shape.size(); ++i) span += __uint128_t{tensor.shape[i] - 1} * tensor.strides.at(i);
  }
  require(span * io::size_of(tensor.dtype) == bytes.size);
}

}  // namespace togguf::fuzz

// Writes the seeds into the folder $TOGGUF_FUZZ_CORPUS. One that the parser refuses ends the program.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* corpus = std::getenv("TOGGUF_FUZZ_CORPUS");
  if (corpus == nullptr) return 0;
  int number = 0;
  for (const std::string& seed : togguf::fuzz::seeds()) {
    togguf::fuzz::parse(seed);
    togguf::io::replace_file(fmt::format("{}/seed-{}", corpus, ++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  try {
    togguf::fuzz::parse({bytes, size});
  } catch (const togguf::Error&) {
    return 0;
  }
  return 0;
}
