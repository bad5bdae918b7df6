#include "tools/edit/gguf_edit.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <random>

#include "io/gguf/gguf.h"
#include "io/os/lock.h"
#include "tests/support/scratch.h"

namespace togguf::tools {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Way = EditReport::Way;

class GgufEdit : public testing::Test {
 protected:
  Path write_model(const Path& name, std::optional<size_t> spare, Metadata metadata = {}) {
    metadata.set("tokenizer.ggml.tokens", std::vector<std::string>(1000, "token"));
    metadata.set("general.name", "old");
    if (spare) metadata.set(io::kPaddingKey, std::string(*spare, ' '));
    const std::vector<io::GgufTensor> tensors = {{"t", {kWeights.size()}, TensorType::I8}};
    return scratch_.write(name, io::encode_gguf_header(metadata, tensors) + std::string(kWeights));
  }

  EditReport set_name(const Path& file, const std::string& name, const std::optional<Path>& output = std::nullopt) {
    const auto keep = [this](const Notice& notice) { notices_.push_back(notice); };
    return edit_gguf({file, output, {.set = {"general.name=" + name}}}, {.on_notice = keep});
  }

  // Checks the weights too.
  static std::string name_in(const Path& file) {
    const io::GgufFile gguf = io::read_gguf(file);
    EXPECT_EQ(test::contents(file).substr(gguf.bytes_of(gguf.tensors.at(0)).offset), kWeights);
    return std::string(gguf.metadata.text("general.name").value_or(""));
  }

  // No file can be written past byte `limit`, so the write that crosses it is torn.
  std::string set_name_until(uint64_t limit, const Path& file, const std::string& name) {
    rlimit old = {};
    getrlimit(RLIMIT_FSIZE, &old);
    const rlimit lowered = {limit, old.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &lowered);
    std::string error = test::error_of([&] { set_name(file, name); });
    setrlimit(RLIMIT_FSIZE, &old);
    std::signal(SIGXFSZ, handler);
    return error;
  }

  auto files_in_folder() const { return std::distance(std::filesystem::directory_iterator(scratch_.path()), {}); }

  static constexpr std::string_view kWeights = "the weights, which no edit may touch";
  test::Scratch scratch_;
  Notices notices_;
};

TEST_F(GgufEdit, AnEditThatFitsMovesNothingAndAnyOtherMakesRoom) {
  for (const uint32_t alignment : {32, 8192}) {
    Metadata metadata;
    metadata.set("general.alignment", alignment);
    const Path file = write_model("m.gguf", 100, metadata);
    std::filesystem::permissions(file, std::filesystem::perms(0640));
    const uint64_t size = file_size(file);
    EXPECT_EQ(set_name(file, "old").way, Way::unchanged);
    const uint64_t room = set_name(file, "").spare_bytes;
    // Around the end of the room: with the padding key, without it, and past it.
    for (const uint64_t length : {room, room + 3, room + 34, uint64_t{1}}) {
      EXPECT_EQ(set_name(file, std::string(length, 'n')).way, Way::in_place) << length;
      EXPECT_EQ(name_in(file), std::string(length, 'n'));
      EXPECT_EQ(file_size(file), size);
    }
    const EditReport result = set_name(file, std::string(room + 35, 'n'));
    EXPECT_EQ(result.way, Way::rewritten);
    EXPECT_GE(result.spare_bytes, 64 << 10);
    EXPECT_EQ(name_in(file).size(), room + 35);
    EXPECT_EQ(status(file).permissions(), std::filesystem::perms(0640));
    EXPECT_EQ(files_in_folder(), 1);
  }
}

TEST_F(GgufEdit, InterruptedAnywhereTheFileIsOldOrRefusedAndTheNextRunMendsIt) {
  const std::string name(3000, 'n');
  std::mt19937 random(1);
  int torn = 0;
  for (const std::optional<size_t> spare : {std::optional<size_t>(4000), std::optional<size_t>()}) {
    for (const uint64_t limit : {0, 2000, 5000, 13'100, 14'000, 16'000}) {
      const Path file = write_model("m.gguf", spare);
      ASSERT_THAT(set_name_until(limit, file, name), HasSubstr("File too large"));
      if (std::string bytes = test::contents(file); bytes.starts_with(io::kEditingMagic)) {
        ++torn;
        EXPECT_THAT(test::error_of([&] { io::read_gguf(file); }), HasSubstr("togguf edit"));
        // A power cut may leave anything where a write was under way.
        for (size_t at = 13'100; at < 16'000; ++at) bytes[at] = static_cast<char>(random());
        scratch_.write("m.gguf", bytes);
        edit_gguf({file});
      } else {
        EXPECT_EQ(name_in(file), "old");
        set_name(file, name);
      }
      EXPECT_EQ(name_in(file), name);
      EXPECT_EQ(files_in_folder(), 1);
    }
  }
  EXPECT_EQ(torn, 4);
}

TEST_F(GgufEdit, ARecordThatIsDamagedOrMissingIsNotApplied) {
  const Path file = write_model("m.gguf", 4000);
  set_name_until(5000, file, "new");
  const std::string record = test::contents(scratch_ / "m.gguf.togguf-edit");
  const std::string before = test::contents(file);
  scratch_.write("m.gguf.togguf-edit", record.substr(0, record.size() - 1) + "?");
  EXPECT_THAT(test::error_of([&] { set_name(file, "new"); }), HasSubstr("does not fit"));
  remove(scratch_ / "m.gguf.togguf-edit");
  EXPECT_THAT(test::error_of([&] { set_name(file, "new"); }), HasSubstr("put its record back"));
  EXPECT_EQ(test::contents(file), before);
}

TEST_F(GgufEdit, BlobsAndOtherHardLinksKeepTheirBytes) {
  const Path blob = write_model("blobs/sha256-" + std::string(64, 'a'), 100);
  create_symlink(blob, scratch_ / "soft");
  create_hard_link(blob, scratch_ / "hard");
  EXPECT_THAT(test::error_of([&] { set_name(scratch_ / "soft", "new"); }), HasSubstr("[edit-of-blob]"));
  EXPECT_THAT(test::error_of([&] { set_name(scratch_ / "hard", "new", blob); }), HasSubstr("must match its hash"));
  EXPECT_EQ(set_name(scratch_ / "hard", "hard").way, Way::rewritten);
  EXPECT_THAT(test::texts_of(notices_), ElementsAre(HasSubstr("hard links")));
  set_name(scratch_ / "soft", "soft", scratch_ / "soft");
  EXPECT_EQ(name_in(blob) + name_in(scratch_ / "hard") + name_in(scratch_ / "soft"), "oldhardsoft");
}

TEST_F(GgufEdit, ALinkOrALaterSplitLeadsToTheFileWithTheMetadata) {
  Metadata later;
  later.set("split.no", uint16_t{1});
  const Path first = write_model("elsewhere/first", 100);
  create_symlink(first, scratch_ / "m-00001-of-00003.gguf");
  const Path second = write_model("m-00002-of-00003.gguf", 0, later);
  EXPECT_EQ(set_name(second, "new").way, Way::in_place);
  EXPECT_EQ(name_in(first) + name_in(second), "newold");
  const io::Lock lock(first);
  EXPECT_THAT(test::error_of([&] { set_name(second, "newer"); }), HasSubstr("another togguf"));
}

}  // namespace
}  // namespace togguf::tools
