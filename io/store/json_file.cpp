#include "io/store/json_file.h"

#include "io/os/file.h"
#include "io/store/failed_download.h"

namespace togguf::io {

Json load_json(const Path& path) {
  const std::string text = read_file(path, kMaxJsonBytes);
  refuse_failed_download(text, path);
  Json json = Json::parse(text, path);
  if (!json.is_array() && !json.is_object()) throw json.wrong_kind("an object");
  return json;
}

Json load_json_if_present(const Path& path) { return is_present(path) ? load_json(path) : Json::parse("{}", path); }

}  // namespace togguf::io
