#include "tools/ollama/store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <tuple>

#include "base/json.h"
#include "base/sha256.h"
#include "base/text.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::tools {
namespace {

constexpr std::string_view kDefaultRegistry = "registry.ollama.ai";
constexpr std::string_view kDefaultOwner = "library";
constexpr std::string_view kLayerTypePrefix = "application/vnd.ollama.image.";
constexpr std::string_view kConfigType = "application/vnd.docker.container.image.v1+json";
constexpr std::string_view kDigestPrefix = "sha256:";

bool is_name_part(std::string_view part, std::string_view inner_marks, size_t longest = 80) {
  const auto is_word_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !part.empty() && part.size() <= longest && is_word_letter(part[0]) &&
         std::ranges::all_of(part, [&](char letter) {
           return is_word_letter(letter) || inner_marks.find(letter) != std::string_view::npos;
         });
}

OllamaLayer read_layer(const Json& entry) {
  const auto type = entry.get<std::string>("mediaType");
  const auto digest = entry.get<std::string>("digest");
  if (digest.size() != kDigestPrefix.size() + 64 || !digest.starts_with(kDigestPrefix) ||
      digest.find_first_not_of("0123456789abcdef", kDigestPrefix.size()) != std::string::npos) {
    throw entry.at("digest").error("is no SHA-256");
  }
  const std::string kind = type == kConfigType ? "config" : replace_all(type, kLayerTypePrefix, "");
  if (!is_name_part(kind, "")) throw entry.at("mediaType").error("is of no layer that togguf knows");
  return {kind, digest.substr(kDigestPrefix.size()), entry.get<uint64_t>("size")};
}

// Kinds and digests hold nothing that JSON would escape.
std::string layer_json(const OllamaLayer& layer) {
  const std::string type =
      layer.kind == "config" ? std::string(kConfigType) : std::string(kLayerTypePrefix) + layer.kind;
  return fmt::format(R"({{"mediaType":"{}","digest":"{}{}","size":{}}})", type, kDigestPrefix, layer.sha256,
                     layer.size);
}

struct stat status_of_folder(const Path& folder) {
  struct stat status = {};
  if (stat(folder.c_str(), &status) != 0) throw SystemError(folder, "examine");
  return status;
}

// Through a descriptor and never a link, since the store's owner may put anything in the place of `path`. Only root
// can give a file away, and some file systems have no owners, so a refusal is no error.
io::File give_to_owner_of(const Path& folder, const Path& path) {
  io::File file(path, O_RDONLY | O_NOFOLLOW | (std::filesystem::is_directory(path) ? O_DIRECTORY : 0));
  const struct stat model = status_of_folder(folder);
  if (fchown(file.descriptor(), model.st_uid, model.st_gid) != 0) {
    std::ignore = fchown(file.descriptor(), static_cast<uid_t>(-1), model.st_gid);
  }
  return file;
}

void hand_over(const Path& path, const Path& folder) {
  const mode_t bits = std::filesystem::is_directory(path) ? 02777 : 0664;
  fchmod(give_to_owner_of(folder, path).descriptor(), status_of_folder(folder).st_mode & bits);
}

// Returns false if it was there.
bool make_one_folder(const Path& folder) {
  if (std::filesystem::is_directory(folder)) return false;
  if (mkdir(folder.c_str(), 0777) != 0) {
    const int error = errno;
    if (std::filesystem::is_directory(folder)) return false;
    throw SystemError(folder, "write to this store", error);
  }
  return true;
}

// As a killed run of root's leaves it, in another user's store.
bool is_roots_by_mistake(const Path& folder) {
  return !std::filesystem::is_symlink(folder) && geteuid() == 0 && status_of_folder(folder).st_uid == 0 &&
         status_of_folder(folder.parent_path()).st_uid != 0;
}

}  // namespace

std::optional<OllamaName> OllamaName::parse(std::string_view text) {
  std::vector<std::string> parts = split(text, '/');
  if (parts.empty() || parts.size() > 3) return std::nullopt;
  if (parts.size() == 1) parts.emplace(parts.begin(), kDefaultOwner);
  if (parts.size() == 2) parts.emplace(parts.begin(), kDefaultRegistry);
  const size_t colon = parts[2].find(':');
  OllamaName name = {parts[0], parts[1], parts[2].substr(0, colon),
                     colon == std::string::npos ? "latest" : parts[2].substr(colon + 1)};
  const bool valid = is_name_part(name.host, "-.:", 350) && is_name_part(name.owner, "-") &&
                     is_name_part(name.model, "-.") && is_name_part(name.tag, "-.");
  return valid ? std::optional(name) : std::nullopt;
}

std::string OllamaName::text() const {
  if (host != kDefaultRegistry) return fmt::format("{}/{}/{}:{}", host, owner, model, tag);
  return fmt::format("{}{}:{}", owner == kDefaultOwner ? "" : owner + "/", model, tag);
}

Path OllamaStore::default_root() {
  if (const char* models = std::getenv("OLLAMA_MODELS"); models != nullptr && *models != '\0') return models;
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') return Path(home) / ".ollama/models";
  throw Error(Code{"no-ollama-store"}, "neither OLLAMA_MODELS nor HOME is set");
}

Path OllamaStore::manifest_path(const OllamaName& name) const {
  Path path = root_ / "manifests";
  for (std::string part : {name.host, name.owner, name.model, name.tag}) {
    std::error_code no_such_folder;
    for (const auto& entry : std::filesystem::directory_iterator(path, no_such_folder)) {
      if (const std::string spelled = entry.path().filename(); lower_case(spelled) == lower_case(part)) part = spelled;
    }
    path /= part;
  }
  return path;
}

std::optional<OllamaManifest> OllamaStore::find(const OllamaName& name) const {
  const Path path = manifest_path(name);
  if (!std::filesystem::exists(path)) return std::nullopt;
  const Json json = io::load_json(path);
  OllamaManifest manifest = {read_layer(json.at("config")), {}};
  for (const Json& entry : json.at("layers").elements()) {
    const OllamaLayer& layer = manifest.layers.emplace_back(read_layer(entry));
    if (io::File::open_to_read(path_of(layer)).size() != layer.size) {
      throw InputError(path_of(layer), "should have {} bytes; pull or create {} again", layer.size, name.text());
    }
  }
  return manifest;
}

Path OllamaStore::work_folder(const OllamaName& name) const {
  return root_ / "blobs" / ("togguf-" + sha256(lower_case(name.text())).substr(0, 16));
}

void OllamaStore::make_folder(const Path& folder) const {
  Path path;
  // A new store belongs to the owner of the home that it is in, but takes no permissions from a folder such as /tmp.
  for (const Path& part : root_) {
    path /= part;
    if (make_one_folder(path) && geteuid() == 0) give_to_owner_of(io::folder_of(path), path);
  }
  for (const Path& part : folder.lexically_relative(root_)) {
    path /= part;
    if (!make_one_folder(path) && !is_roots_by_mistake(path)) continue;
    hand_over(path, path.parent_path());
    io::sync_folder(path.parent_path());
  }
}

void OllamaStore::adopt(const Path& file, const OllamaLayer& layer) const {
  hand_over(file, path_of(layer).parent_path());
  // The rename also mends a damaged blob of the same name.
  const Path twin = file.string() + ".link";
  io::remove_file(twin);
  io::rename_durably(link(file.c_str(), twin.c_str()) == 0 ? twin : file, path_of(layer));
}

OllamaLayer OllamaStore::add_blob(const OllamaName& name, std::string kind, std::string_view bytes) const {
  const Path file = work_folder(name) / kind;
  OllamaLayer layer = {std::move(kind), sha256(bytes), bytes.size()};
  io::replace_file(file, bytes);
  hand_over(file, path_of(layer).parent_path());
  io::rename_durably(file, path_of(layer));
  return layer;
}

void OllamaStore::publish(const OllamaName& name, const OllamaManifest& manifest) const {
  std::vector<std::string> layers;
  layers.reserve(manifest.layers.size());
  for (const OllamaLayer& layer : manifest.layers) layers.push_back(layer_json(layer));
  const Path path = manifest_path(name);
  make_folder(path.parent_path());
  // Ollama takes any file beside a manifest for one, so the draft waits at the top.
  const Path draft = root_ / "manifests" / work_folder(name).filename();
  io::replace_file(
      draft, fmt::format(R"({{"schemaVersion":2,"mediaType":"application/vnd.docker.distribution.manifest.v2+json",)"
                         R"("config":{},"layers":[{}]}})",
                         layer_json(manifest.config), join(layers, ",")));
  hand_over(draft, path.parent_path());
  io::rename_durably(draft, path);
}

}  // namespace togguf::tools
