#include <algorithm>

#include "base/utf8.h"
#include "convert/session.h"
#include "families/registry.h"
#include "families/tokenizer/tokenizer.h"
#include "io/checkpoint/stored_tensor.h"
#include "io/gguf/container_format.h"
#include "io/gguf/gguf.h"
#include "io/gguf/metadata_edits.h"
#include "io/os/lock.h"
#include "io/os/new_file.h"
#include "io/store/hub_cache.h"
#include "io/store/json_file.h"
#include "io/store/output_guard.h"
#include "tools/container/container.h"

namespace togguf::tools {
namespace {

struct FolderListing {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

// Sorted, so that the same folder gives the same bytes.
FolderListing list_for_packing(const Path& folder) {
  if (io::is_remote(folder)) throw InputError(folder, "is remote, and only a local folder can be packed");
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
    io::require_plain_path(name, folder);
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

// The checkpoint needs no weights, and no family that togguf converts.
void add_vocabulary_of(const Path& folder, const std::optional<std::string>& pre_tokenizer, Metadata& metadata,
                       Notices& notices) {
  const Json config = io::load_json_if_present(folder / "config.json");
  // Some tokenizer rules go by the family.
  try {
    metadata.set("general.architecture", families::find_family(config).architectures.front());
  } catch (const Error&) {
    notices.push_back({"unknown-family", fmt::format("{}: is of no known family, so the tokenizer's files alone decide",
                                                     folder.string())});
  }
  const std::optional<Json> size = config.find("text_config").value_or(config).find("vocab_size");
  families::add_tokenizer({folder, config, size ? std::optional(size->as<uint32_t>()) : std::nullopt, pre_tokenizer},
                          metadata, notices);
}

uint32_t mode_of(const Path& path) {
  return static_cast<uint32_t>(std::filesystem::status(path).permissions() & std::filesystem::perms::all);
}

void add_folder_keys(const Path& folder, const std::vector<std::string>& names, Metadata& metadata) {
  constexpr uint32_t kUsualMode = 0755;
  if (!names.empty()) metadata.set(io::kContainerFoldersKey, names);
  std::vector<uint32_t> modes;
  modes.reserve(names.size());
  for (const std::string& name : names) modes.push_back(mode_of(folder / name));
  if (std::ranges::any_of(modes, [](uint32_t mode) { return mode != kUsualMode; }))
    metadata.set(io::kContainerFolderModesKey, modes);
  if ((mode_of(folder) & kUsualMode) != kUsualMode) metadata.set(io::kContainerRootModeKey, mode_of(folder));
}

}  // namespace

ContainerReport pack(const PackOptions& options, const Observer& observer) {
  const convert::Session session(observer);
  const Path& folder = options.folder;
  const Path& output = options.output;
  const io::InputLog inputs;
  Metadata metadata;
  Notices notices;
  if (options.vocabulary)
    add_vocabulary_of(io::locate_source(*options.vocabulary), options.pre_tokenizer, metadata, notices);
  metadata.set("general.architecture", io::kContainerArchitecture);
  io::apply_edits(options.edits, metadata, notices);
  const FolderListing listing = list_for_packing(folder);
  require_output_outside(folder, output);

  ContainerReport report = {.output = output, .files = listing.files.size()};
  session.announce(notices, report.notices);
  std::vector<std::shared_ptr<const io::SourceFile>> sources;
  std::vector<io::GgufTensor> tensors;
  std::vector<uint32_t> modes;
  uint64_t data_bytes = 0;
  for (const std::string& name : listing.files) {
    const io::SourceFile& source =
        *sources.emplace_back(io::SourceFile::describe(io::File::open_to_read(folder / name)));
    tensors.push_back({packed_tensor_name(name, tensors.size()), {source.size}, TensorType::I8, data_bytes});
    modes.push_back(mode_of(source.path));
    data_bytes += round_up(source.size, io::kGgufAlignment);
    report.bytes += source.size;
  }
  metadata.set(io::kContainerKey, true);
  metadata.set(io::kContainerPathsKey, listing.files);
  metadata.set(io::kContainerModesKey, modes);
  add_folder_keys(folder, listing.folders, metadata);
  const std::string header = io::encode_gguf_header(metadata, tensors);

  io::OutputGuard(inputs).require_safe(output);
  const io::Lock lock(output);
  io::NewFile container(output);
  container.file().preallocate(header.size() + data_bytes);
  for (size_t i = 0; i < sources.size(); ++i) {
    io::copy_bytes(io::File::open_to_read(sources[i]->path), 0, sources[i]->size, container.file(),
                   header.size() + tensors[i].offset);
    sources[i]->require_unchanged();
  }
  container.finish(header);
  report.totals = {
      .seconds = session.seconds(), .bytes_read = report.bytes, .bytes_written = header.size() + data_bytes};
  return report;
}

}  // namespace togguf::tools
