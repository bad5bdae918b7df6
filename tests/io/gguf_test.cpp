#include "io/gguf/gguf.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "tests/support/scratch.h"

namespace togguf::io {
namespace {

using testing::HasSubstr;

std::string gguf_of(const Metadata& metadata, const std::vector<GgufTensor>& tensors, size_t data_bytes) {
  std::string bytes = encode_gguf_fields(metadata, tensors);
  bytes.resize(round_up(bytes.size(), 32) + data_bytes);
  return bytes;
}

Metadata one_key(std::string_view key, Value value) {
  Metadata metadata;
  metadata.set(key, std::move(value));
  return metadata;
}

TEST(Gguf, TheHeaderHasTheFormatsBytes) {
  using namespace std::string_literals;
  const std::vector<GgufTensor> tensors = {{"t", {2, 32}, TensorType::Q8_0, 64}};
  EXPECT_EQ(encode_gguf_header(one_key("k", std::vector<uint16_t>{7}), tensors),
            "GGUF\3\0\0\0\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0"
            "\1\0\0\0\0\0\0\0k\x09\0\0\0\2\0\0\0\1\0\0\0\0\0\0\0\7\0"
            "\1\0\0\0\0\0\0\0t\2\0\0\0\x20\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\x08\0\0\0\x40\0\0\0\0\0\0\0"
            "\0\0\0\0"s);
}

TEST(Gguf, AHeaderOfManyWindowsReadsBackWithoutItsPadding) {
  std::vector<std::string> tokens;
  tokens.reserve(30'000);
  for (int i = 0; i < 30'000; ++i) tokens.emplace_back(i % 23, 'x');
  Metadata metadata = one_key("tokens", tokens);
  metadata.set("general.alignment", uint32_t{64});
  metadata.set("none", std::vector<float>());
  metadata.set("flag", true);
  Metadata padded = metadata;
  padded.set(kPaddingKey, std::string(200'000, ' '));
  const std::vector<GgufTensor> tensors = {{"b", {3}, TensorType::F32, 128}, {"a", {2, 32}, TensorType::Q8_0, 0}};
  const std::string header = encode_gguf_header(padded, tensors);

  const test::Scratch scratch;
  const GgufFile gguf = read_gguf(scratch.write("a", header + std::string(140, 'd')));
  EXPECT_TRUE(gguf.metadata.entries() == metadata.entries());
  EXPECT_EQ(gguf.data_offset, header.size());
  EXPECT_EQ(gguf.data_offset % 64, 0);
  ASSERT_EQ(gguf.tensors.size(), 2);
  EXPECT_EQ(gguf.tensors[1].shape, (Shape{2, 32}));
  EXPECT_EQ(gguf.bytes_of(gguf.tensors[0]).end(), gguf.file->size);
}

TEST(Gguf, TheWriterRefusesWhatGgmlCannotLoad) {
  const std::vector<std::pair<GgufTensor, std::string>> cases = {
      {{std::string(64, 'n'), {1}}, "1 to 63"},
      {{"t", {1, 1, 1, 1, 1}}, "4 axes"},
      {{"t", {32, 48}, TensorType::Q8_0}, "multiple of 32"},
      {{"t", {1}, TensorType::F32, 4}, "alignment"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT(test::error_of([&] { encode_gguf_header({}, {&item.first, 1}); }), HasSubstr(item.second));
  }
}

TEST(Gguf, ABrokenFileIsRefusedWithTheCause) {
  Metadata two = one_key("one", "text");
  two.set("two", 1.0F);
  const std::string good = gguf_of(two, {{"t", {8}}}, 32);
  const auto patched = [&](size_t at, std::string_view bytes) {
    return std::string(good).replace(at, bytes.size(), bytes);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {patched(0, "GGML"), "not a GGUF"},
      {patched(0, kEditingMagic), "togguf edit"},
      {std::string(64, '\0'), "unfinished"},
      {patched(4, "\1"), "version 1"},
      {patched(4, {"\0\0\0\3", 4}), "big-endian"},
      {patched(14, "\1"), "the limits are"},
      {patched(22, "\1"), "the limits are"},
      {patched(30, "\1"), "key number 1 has a name of"},
      {patched(35, "\x0D"), "unknown type 13"},
      {patched(46, "\xFF"), "the key one runs past"},
      {replace_all(good, "two", "one"), "the key one appears twice"},
      {gguf_of(one_key("k", Value(ValueType::u64, uint64_t{1} << 61, "")), {}, 0), "runs past"},
      {gguf_of(one_key("k", Value(ValueType::array, 0, "")), {}, 0), "array of arrays"},
      {gguf_of(one_key("general.alignment", uint32_t{0}), {}, 0), "power of two"},
      {gguf_of({}, {{"t", {8}, static_cast<TensorType>(140)}}, 32), "type 140"},
      {gguf_of({}, {{"t", {uint64_t{1} << 62, 4}}}, 32), "t cannot be F32"},
      {gguf_of({}, {{"t", {8}, TensorType::Q4_K}}, 32), "t cannot be Q4_K"},
      {gguf_of({}, {{"t", {1}, TensorType::F32, 4}}, 32), "not aligned"},
      {gguf_of({}, {{"t", {8}, TensorType::F32, ~uint64_t{31}}}, 32), "t needs 32 bytes"},
      {gguf_of({}, {{"t", {8}}, {"u", {8}}}, 64), "overlap"},
      {gguf_of({}, {{"t", {8}}, {"t", {8}, TensorType::F32, 32}}, 64), "t appears twice"},
  };
  const test::Scratch scratch;
  for (const auto& item : cases) {
    EXPECT_THAT(test::error_of([&] { read_gguf(scratch.write("a", item.first)); }), HasSubstr(item.second));
  }
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_NE(test::error_of([&] { read_gguf(scratch.write(std::to_string(size), good.substr(0, size))); }), "")
        << size;
  }
}

TEST(Gguf, AnySplitLeadsToAllAndStrangersAreRefused) {
  const test::Scratch scratch;
  const auto write_split = [&](uint16_t index, int32_t tensor_count, const std::string& tensor) {
    Metadata metadata = one_key("split.no", index);
    metadata.set("split.count", uint16_t{3});
    metadata.set("split.tensors.count", tensor_count);
    return scratch.write(split_path("m.v1.gguf", index, 3), gguf_of(metadata, {{tensor, {8}}}, 32));
  };
  const Path second = write_split(1, 3, "b");
  const auto error = [&] { return test::error_of([&] { read_gguf_splits(second); }); };
  EXPECT_THAT(error(), HasSubstr("m.v1-00001-of-00003.gguf, m.v1-00003-of-00003.gguf"));
  write_split(0, 3, "a");
  write_split(2, 4, "c");
  EXPECT_THAT(error(), HasSubstr("another model"));
  write_split(2, 3, "a");
  EXPECT_THAT(error(), HasSubstr("a is in an earlier split"));
  write_split(2, 3, "c");
  std::string names;
  for (const GgufFile& file : read_gguf_splits(second)) names += file.tensors.at(0).name;
  EXPECT_EQ(names, "abc");

  const Path renamed = scratch.write("renamed.gguf", test::contents(second));
  EXPECT_THAT(test::error_of([&] { read_gguf_splits(renamed); }), HasSubstr("must end in -00002-of-00003.gguf"));
  EXPECT_EQ(read_gguf_splits(scratch.write("merged", gguf_of(one_key("split.count", uint16_t{0}), {}, 0))).size(), 1);
}

}  // namespace
}  // namespace togguf::io
