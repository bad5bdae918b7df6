#include "io/checkpoint/shard_index.h"

#include <nlohmann/json.hpp>

#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::io {
namespace {

// An index may list half a million tensors, whose document would take more time and memory than all of their headers.
// This keeps the files alone, and stops at anything that a plain index does not have.
class ShardCollector final : public nlohmann::json::json_sax_t {
 public:
  std::set<std::string> shards;

  bool key(std::string& text) override {
    if (depth_ == 1) in_map_ = text == "weight_map";
    return true;
  }
  bool string(std::string& text) override {
    if (in_map_ && depth_ == 2) shards.insert(text);
    return !in_map_ || depth_ == 2;
  }

  bool start_object(size_t /*size*/) override { return ++depth_ <= (in_map_ ? 2 : kMaxJsonDepth); }
  bool start_array(size_t /*size*/) override { return ++depth_ <= kMaxJsonDepth && !in_map_; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool null() override { return !in_map_; }
  bool boolean(bool /*value*/) override { return !in_map_; }
  bool number_integer(int64_t /*number*/) override { return !in_map_; }
  bool number_unsigned(uint64_t /*number*/) override { return !in_map_; }
  bool number_float(double /*number*/, const std::string& /*text*/) override { return !in_map_; }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  int depth_ = 0;
  bool in_map_ = false;
};

}  // namespace

std::set<std::string> read_shard_index(const Path& index) {
  ShardCollector collector;
  if (nlohmann::json::sax_parse(read_file(index, kMaxJsonBytes), &collector) && !collector.shards.empty()) {
    return std::move(collector.shards);
  }
  // The document knows Python's literals, and says what is wrong.
  const Json map = load_json(index).at("weight_map");
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : map.members()) shards.insert(shard.as<std::string>());
  if (shards.empty()) throw map.error("names no file");
  return shards;
}

}  // namespace togguf::io
