#include "io/checkpoint/pytorch.h"
#include "tests/fuzz/target.h"
#include "tests/support/torch.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) {
  static const auto file = std::make_shared<const io::SourceFile>(io::SourceFile{"model.bin", 32});
  static const std::map<std::string, io::ByteRange> storages = {{"0", {file, 8, 24}}};
  for (const io::StoredTensor& tensor : io::read_state_dict(bytes, storages, file->path)) require_inside_file(tensor);
}

std::vector<std::string> seeds() {
  using test::pickled_state_dict;
  const std::string strided = test::pickled_tensor({{2, 2}, {1, 3}, 1});
  const std::string untyped = test::pickled_tensor({{2, 1},
                                                    {1, uint64_t{1} << 40},
                                                    0,
                                                    "0",
                                                    24,
                                                    "torch.storage\nUntypedStorage",
                                                    "_rebuild_tensor_v3",
                                                    "ctorch\nuint16\n"});
  return {pickled_state_dict({{"a", strided + "q\2"}, {"b", "h\2"}}),
          pickled_state_dict({{"model", test::pickled_dict({{"a", untyped}})}}),
          pickled_state_dict({{"a", test::pickled_call("torch._utils", "_rebuild_parameter", strided + "\x88}")}})};
}

}  // namespace togguf::fuzz
