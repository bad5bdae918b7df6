#include "tests/support/torch.h"

namespace togguf::test {
namespace {

std::string little_endian(uint64_t value, size_t bytes) { return {reinterpret_cast<const char*>(&value), bytes}; }

// In the shortest form, as Python writes it.
std::string pickled_count(uint64_t value) {
  if (value < 1 << 8) return "K" + little_endian(value, 1);
  if (value < 1 << 16) return "M" + little_endian(value, 2);
  return value < uint64_t{1} << 31 ? "J" + little_endian(value, 4) : "\x8A\x08" + little_endian(value, 8);
}

std::string pickled_counts(const std::vector<uint64_t>& values) {
  std::string items;
  for (const uint64_t value : values) items += pickled_count(value);
  if (values.empty()) return ")";
  return values.size() <= 3 ? items + static_cast<char>(0x84 + values.size()) : "(" + items + "t";
}

std::string pickled_items(const NamedBytes& items) {
  std::string bytes = "(";
  for (const auto& [name, value] : items) bytes += pickled_text(name) + value;
  return bytes + "u";
}

}  // namespace

std::string pickled_text(std::string_view text) { return "X" + little_endian(text.size(), 4) + std::string(text); }

std::string pickled_call(std::string_view module, std::string_view name, std::string_view arguments) {
  return std::string("c").append(module).append("\n").append(name).append("\n(").append(arguments).append("tR");
}

std::string pickled_tensor(const TorchView& view) {
  const std::string storage = "(" + pickled_text("storage") + "c" + view.storage_type + "\n" +
                              pickled_text(view.storage_key) + pickled_text("cpu") +
                              pickled_count(view.storage_elements) + "tQ";
  return pickled_call("torch._utils", view.function,
                      storage + pickled_count(view.offset) + pickled_counts(view.shape) + pickled_counts(view.strides) +
                          "\x89" + pickled_call("collections", "OrderedDict", "") + view.more_arguments);
}

std::string pickled_dict(const NamedBytes& items) { return "}" + pickled_items(items); }

std::string pickled_state_dict(const NamedBytes& items) {
  return "\x80\2" + pickled_call("collections", "OrderedDict", "") + "q\1" + pickled_items(items) +
         pickled_dict({{"_metadata", pickled_dict({{"version", "K\1"}})}}) + "b.";
}

std::string zip_bytes(const NamedBytes& members, bool zip64) {
  const auto zeros = [](size_t count) { return std::string(count, '\0'); };
  const auto narrow = [&](uint64_t value, size_t bytes) { return little_endian(zip64 ? UINT64_MAX : value, bytes); };
  std::string archive;
  std::string directory;
  for (const auto& [name, data] : members) {
    const std::string size = little_endian(data.size(), 8);
    std::string wide;
    if (zip64)
      wide.append(little_endian(0x0018'0001, 4)).append(size).append(size).append(little_endian(archive.size(), 8));
    directory += "PK\1\2" + zeros(16) + narrow(data.size(), 4) + narrow(data.size(), 4) +
                 little_endian(name.size(), 2) + little_endian(wide.size(), 2) + zeros(10) + narrow(archive.size(), 4);
    directory.append(name).append(wide);
    // PyTorch pads each member's own header, and leaves the sizes there zero.
    archive += "PK\3\4" + zeros(22) + little_endian(name.size(), 2) + little_endian(5, 2);
    archive.append(name).append("FB").append(little_endian(1, 2)).append("Z").append(data);
  }
  const uint64_t offset = archive.size();
  archive += directory;
  if (zip64) {
    archive += "PK\6\6" + little_endian(44, 8) + zeros(12) + little_endian(members.size(), 8) +
               little_endian(members.size(), 8) + little_endian(directory.size(), 8) + little_endian(offset, 8) +
               "PK\6\7" + zeros(4) + little_endian(offset + directory.size(), 8) + little_endian(1, 4);
  }
  return archive + "PK\5\6" + zeros(4) + narrow(members.size(), 2) + narrow(members.size(), 2) +
         narrow(directory.size(), 4) + narrow(offset, 4) + zeros(2);
}

}  // namespace togguf::test
