#include "base/sha256.h"
#include "tests/support/tiny_checkpoint.h"
#include "togguf/convert.h"
#include "togguf/edit.h"

namespace togguf::test {
namespace {

class EditOfSplits : public WithTinyCheckpoint {
 protected:
  std::vector<ConvertedFile> write_splits(const Path& output, const std::string& type = "q8_0") {
    return convert_model(
               {.source = model_, .output = output, .types = {type}, .split_max_tensors = 8, .checksums = true})
        .files;
  }
  static Notices rename(const Path& file, const std::optional<Path>& output = std::nullopt) {
    return edit_metadata({file, output, {.set = {"general.name=other"}}}).notices;
  }

  std::vector<ConvertedFile> splits_ = write_splits(output_);
  Path list_ = scratch_ / "out.gguf.sha256";
};

TEST_F(EditOfSplits, NeverPutsTheFirstInAnothersPlace) {
  const Path second = splits_.at(1).path;
  const std::string before = contents(second);
  EXPECT_THAT(error_of([&] { rename(second, second); }), testing::HasSubstr("later split"));
  EXPECT_TRUE(contents(second) == before);
  const Path other_first = write_splits(scratch_ / "other.gguf", "q4_0").at(0).path;
  EXPECT_THAT(error_of([&] { rename(second, other_first); }), testing::HasSubstr("splits of another model"));
  EXPECT_THAT(rename(second, scratch_ / "renamed.gguf"), has_notice("lone-split"));
}

TEST_F(EditOfSplits, CorrectsItsOwnChecksumListAndNamesOthers) {
  const std::string others = contents(list_);
  scratch_.write("SHA256SUMS", others);
  EXPECT_THAT(texts_of(rename(splits_.at(1).path)),
              testing::ElementsAre(testing::HasSubstr("SHA256SUMS no longer holds")));
  EXPECT_EQ(contents(list_), sha256(contents(splits_[0].path)) + others.substr(64));
  EXPECT_EQ(contents(scratch_ / "SHA256SUMS"), others);
}

TEST_F(EditOfSplits, NeverVouchesForOlderDamage) {
  std::string bytes = contents(splits_[0].path);
  bytes.back() ^= 1;
  scratch_.write(splits_[0].path, bytes);
  const std::string before = contents(list_);
  EXPECT_THAT(rename(splits_[0].path), has_notice("stale-checksum"));
  EXPECT_EQ(contents(list_), before);
}

}  // namespace
}  // namespace togguf::test
