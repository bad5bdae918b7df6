#include "io/checkpoint/safetensors.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/scratch.h"
#include "tests/support/weights.h"

namespace togguf::io {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string safetensors_with(const std::string& header, size_t data_bytes) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + std::string(data_bytes, '\1');
}

std::string safetensors_entry(std::string_view dtype, std::string_view shape, std::string_view offsets) {
  return fmt::format(R"("up":{{"dtype":"{}","shape":{},"data_offsets":{}}})", dtype, shape, offsets);
}

TEST(Safetensors, EveryDtypeOfNumbersReadsBack) {
  const test::Scratch scratch;
  const std::vector<float> values = {1.5, -2, 0x1p-20, 0};
  for (const Dtype dtype : {Dtype::F64, Dtype::F32, Dtype::F16, Dtype::BF16}) {
    const auto tensors = test::write_safetensors(scratch / "a", {test::weight("\"é\"", {2, 2}, values, dtype)});
    EXPECT_EQ(tensors[0].dtype, dtype);
    EXPECT_THAT(tensors[0].shape, ElementsAre(2, 2));
    EXPECT_THAT(read_numbers(tensors[0]), ElementsAre(1.5, -2, 0x1p-20, 0));
  }
  const auto tensors =
      test::write_safetensors(scratch / "a", {test::raw_weight<int32_t>("i", Dtype::I32, {2}, {-7, 9}),
                                              test::weight("scalar", {}, {3}), test::weight("empty", {0, 4}, {})});
  EXPECT_THAT(read_numbers(tensors[0]), ElementsAre(-7, 9));
  EXPECT_THAT(read_numbers(tensors[1]), ElementsAre(3));
  EXPECT_THAT(read_numbers(tensors[2]), ElementsAre());
}

TEST(Safetensors, FieldOrderMetadataAndAlignmentDoNotMatter) {
  const test::Scratch scratch;
  for (const char* metadata : {"null", "{}", R"({"shape":"{\"dtype\":1}","dtype":[-1,{"shape":2.5}]})"}) {
    const std::string header = fmt::format(
        R"( {{"b":{{"data_offsets":[3,5],"shape":[1],"new":[null],"dtype":"F16"}},"__metadata__":{},{}}}  )", metadata,
        safetensors_entry("U8", "[3]", "[0,3]"));
    const auto tensors = read_safetensors(scratch.write("a", safetensors_with(header, 5)));
    ASSERT_EQ(tensors.size(), 2);
    EXPECT_EQ(tensors[0].name, "up");
    EXPECT_EQ(tensors[1].bytes.offset, 8 + header.size() + 3);
    EXPECT_EQ(tensors[1].bytes.size, 2);
  }
}

TEST(Safetensors, ABrokenFileIsRefusedWithItsNameAndTheCause) {
  const auto with_entry = [](std::string_view dtype, std::string_view shape, std::string_view offsets) {
    return safetensors_with("{" + safetensors_entry(dtype, shape, offsets) + "}", 8);
  };
  const std::string good = with_entry("F32", "[2]", "[0,8]");
  const std::string deep = std::string(100, '[') + std::string(100, ']');
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "is empty"},
      {std::string(100, '\0'), "zeros"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"<!DOCTYPE html>\n<html>", "web page"},
      {"Entry not found", "server's error"},
      {"PK\3\4 a zip archive", "not a safetensors file"},
      {good.substr(0, 20), "the header ends at"},
      {good.substr(0, good.size() - 1), "up ends at byte 8"},
      {good + "more", "its last tensor ends"},
      {std::string(8, '\xFF') + good.substr(8), "the limit is 100 MB"},
      {safetensors_with(R"({"up" 1})", 0), "not valid JSON"},
      {safetensors_with(R"({"up":1})", 0), "entry of up"},
      {safetensors_with(R"({"up":{"dtype":"F32"}})", 0), "entry of up"},
      {safetensors_with(R"({"__metadata__":)" + deep + "}", 0), "nests deeper"},
      {safetensors_with("{\"" + std::string(2000, 'n') + "\":{}}", 0), "the limit is 1024"},
      {with_entry("BF17", "[2]", "[0,8]"), "up has the unknown dtype BF17"},
      {with_entry("F32", deep, "[0,8]"), "entry of up"},
      {with_entry("F32", "[2]", "[-8,0]"), "entry of up"},
      {with_entry("F32", "[2]", "[0,4,8]"), "entry of up"},
      {with_entry("F32", "[1,1,1,1,1,1,1,1,2]", "[0,8]"), "limit of 8 axes"},
      {with_entry("F32", "[3]", "[0,8]"), "does not match"},
      {with_entry("F32", "[4611686018427387906]", "[0,8]"), "does not match"},
      {with_entry("F32", "[2]", "[8,0]"), "does not match"},
      {safetensors_with(fmt::format("{{{0},{0}}}", safetensors_entry("F32", "[2]", "[0,8]")), 8), "overlap"},
  };
  const test::Scratch scratch;
  for (const auto& [bytes, cause] : cases) {
    const Path file = scratch.write("shard", bytes);
    EXPECT_THAT(test::error_of([&] { read_safetensors(file); }), AllOf(HasSubstr(file.string()), HasSubstr(cause)));
  }
}

TEST(Safetensors, WhateverSurvivesRandomDamageLiesInsideTheFile) {
  const test::Scratch scratch;
  const std::string good = test::safetensors_bytes({test::weight("a", {2}, {1, 2}), test::weight("b", {1, 1}, {3})});
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 500; ++round) {
    std::string bytes = good;
    bytes[random() % bytes.size()] = "0123456789,[]{}\" -"[random() % 18];
    test::error_of([&] {
      for (const StoredTensor& tensor : read_safetensors(scratch.write(std::to_string(round), bytes))) {
        EXPECT_LE(tensor.bytes.end(), bytes.size());
        EXPECT_EQ(tensor.bytes.size, element_count(tensor.shape) * size_of(tensor.dtype));
      }
      ++accepted;
    });
  }
  EXPECT_GT(accepted, 20);
}

}  // namespace
}  // namespace togguf::io
