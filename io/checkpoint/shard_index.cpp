#include "io/checkpoint/shard_index.h"

#include <optional>

#include "base/text.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::io {
namespace {

// An index may list half a million tensors, which a JSON parser takes longer over than all of their headers. Without
// escapes a string ends at the next quote, so this jumps from quote to quote. It gives nothing for any other index.
std::optional<std::set<std::string>> shards_in_plain_index(std::string_view text, const Path& index) {
  constexpr std::string_view kMapKey = R"("weight_map")";
  const size_t key = text.find(kMapKey);
  const size_t start = text.find('{', key);
  if (start == text.npos || text.find('\\') != text.npos) return std::nullopt;
  std::set<std::string_view> shards;
  size_t at = start + 1;
  for (size_t strings = 0;; ++strings) {
    const size_t open = text.find_first_of("\"}", at);
    if (open == text.npos) return std::nullopt;
    const bool is_end = text[open] == '}';
    const bool is_value = strings % 2 == 1;
    if (trim(text.substr(at, open - at)) != (is_value ? ":" : strings == 0 || is_end ? "" : ",")) return std::nullopt;
    if (is_end && (is_value || strings == 0)) return std::nullopt;
    at = is_end ? open : text.find('"', open + 1);
    if (at == text.npos) return std::nullopt;
    if (is_end) break;
    if (is_value) shards.insert(text.substr(open + 1, at - open - 1));
    ++at;
  }
  // The parser checks the rest, and that this was the map.
  const std::string rest = fmt::format(R"({}"":0{})", text.substr(0, start + 1), text.substr(at));
  const std::optional<Json> map = Json::parse(rest, index).find("weight_map");
  if (!map || map->dump() != R"({"":0})") return std::nullopt;
  return std::set<std::string>(shards.begin(), shards.end());
}

}  // namespace

std::set<std::string> read_shard_index(const Path& index) {
  if (auto shards = shards_in_plain_index(read_file(index, kMaxJsonBytes), index)) return *std::move(shards);
  const Json map = load_json(index).at("weight_map");
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : map.members()) shards.insert(shard.as<std::string>());
  if (shards.empty()) throw map.error("names no file");
  return shards;
}

}  // namespace togguf::io
