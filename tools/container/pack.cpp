#include <algorithm>

#include "base/utf8.h"
#include "io/checkpoint/stored_tensor.h"
#include "io/gguf/gguf.h"
#include "io/os/lock.h"
#include "io/os/new_file.h"
#include "tools/container/container.h"

namespace togguf::tools {
namespace {

struct FolderListing {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

// Sorted, so that the same folder gives the same bytes.
FolderListing list_for_packing(const Path& folder) {
  if (!std::filesystem::is_directory(folder)) throw InputError(folder, "is not a folder");
  FolderListing listing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const bool is_folder = entry.is_directory() && !entry.is_symlink();
    if (!is_folder && !entry.is_regular_file()) {
      throw InputError(entry.path(), "cannot be packed: only files, folders and links to files can");
    }
    const std::string name = entry.path().lexically_relative(folder);
    if (!is_utf8(name)) throw InputError(entry.path(), "cannot be packed: its name is not UTF-8");
    if (listing.files.size() + listing.folders.size() == io::kMaxTensors) {
      throw InputError(folder, "holds more entries than the limit of {}", io::kMaxTensors);
    }
    (is_folder ? listing.folders : listing.files).push_back(name);
  }
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

// No relative path starts with a slash, so these names meet no other.
std::string packed_tensor_name(const std::string& path, size_t index) {
  return path.size() <= io::kGgmlNameBytes ? path : fmt::format("/{}", index);
}

void require_output_outside(const Path& folder, const Path& output) {
  const Path inside = std::filesystem::weakly_canonical(absolute(io::folder_of(output)))
                          .lexically_relative(std::filesystem::canonical(folder));
  if (*inside.begin() != "..") throw InputError(output, "lies inside the folder that is packed; choose another place");
}

}  // namespace

ContainerTotals pack_folder(const Path& folder, Metadata metadata, const Path& output) {
  const FolderListing listing = list_for_packing(folder);
  require_output_outside(folder, output);

  ContainerTotals totals{.files = listing.files.size()};
  std::vector<std::shared_ptr<const io::SourceFile>> sources;
  std::vector<io::GgufTensor> tensors;
  std::vector<uint32_t> modes;
  uint64_t data_bytes = 0;
  for (const std::string& name : listing.files) {
    const io::SourceFile& source =
        *sources.emplace_back(io::SourceFile::describe(io::File::open_to_read(folder / name)));
    tensors.push_back({packed_tensor_name(name, tensors.size()), {source.size}, TensorType::I8, data_bytes});
    modes.push_back(
        static_cast<uint32_t>(std::filesystem::status(source.path).permissions() & std::filesystem::perms::all));
    data_bytes += round_up(source.size, io::kGgufAlignment);
    totals.bytes += source.size;
  }
  metadata.set(io::kContainerKey, true);
  metadata.set(io::kContainerPathsKey, listing.files);
  metadata.set(io::kContainerModesKey, modes);
  if (!listing.folders.empty()) metadata.set(io::kContainerFoldersKey, listing.folders);
  const std::string header = io::encode_gguf_header(metadata, tensors);

  const io::Lock lock(output);
  io::NewFile container(output);
  container.file().preallocate(header.size() + data_bytes);
  for (size_t i = 0; i < sources.size(); ++i) {
    io::copy_bytes(io::File::open_to_read(sources[i]->path), 0, sources[i]->size, container.file(),
                   header.size() + tensors[i].offset);
    sources[i]->require_unchanged();
  }
  container.finish(header);
  return totals;
}

}  // namespace togguf::tools
