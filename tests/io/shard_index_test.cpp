#include "io/checkpoint/shard_index.h"

#include <gmock/gmock.h>

#include "io/store/json_file.h"
#include "tests/support/scratch.h"

namespace togguf::io {
namespace {

TEST(ShardIndex, AgreesWithTheJsonParserAfterAnyByteIsLost) {
  const test::Scratch scratch;
  for (const std::string whole : {R"({"metadata": {"n": 1}, "weight_map": {"a": "x}", "b" :"y",  "c":"y"}, "z": {}})",
                                  R"({"m": {"weight_map": {"a": "no"}}, "weight_map": {"a\"": "x"}})",
                                  R"({"m": {"weight_map": {"a": "no"}}, "weight_map": {"a": "x"}})"}) {
    for (size_t lost = 0; lost <= whole.size(); ++lost) {
      const Path index = scratch.write("index.json", std::string(whole).erase(lost, 1));
      std::set<std::string> expected;
      std::set<std::string> found;
      const std::string refusal = test::error_of([&] {
        const Json map = load_json(index).at("weight_map");
        for (const auto& [tensor, shard] : map.members()) expected.insert(shard.as<std::string>());
      });
      EXPECT_EQ(test::error_of([&] { found = read_shard_index(index); }).empty(), refusal.empty()) << lost;
      EXPECT_EQ(found, expected) << lost;
    }
  }
}

}  // namespace
}  // namespace togguf::io
