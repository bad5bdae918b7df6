#include "togguf/release.h"

#include <yaml-cpp/yaml.h>

#include <map>
#include <random>

#include "base/sha256.h"
#include "base/text.h"
#include "io/gguf/gguf.h"
#include "tests/support/tiny_checkpoint.h"
#include "togguf/edit.h"
#include "togguf/verify.h"
#include "tools/release/card.h"
#include "tools/release/command.h"
#include "tools/release/held_out.h"
#include "tools/release/rungs.h"

namespace togguf::tools {
namespace {

using test::contents;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Releases : public test::WithTinyCheckpoint {
 protected:
  ReleaseReport release(std::vector<std::string> types, const Path& folder, Part part = {}) const {
    ReleaseOptions options = options_;
    options.convert.source = model_;
    options.convert.output = folder;
    options.convert.types = std::move(types);
    options.convert.part = part;
    return release_model(options);
  }

  static std::map<std::string, std::string> digests_in(const Path& folder) {
    std::map<std::string, std::string> digests;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) digests[entry.path().lexically_relative(folder)] = sha256(contents(entry));
    }
    return digests;
  }

  void expect_true_checksums() const {
    std::string lines;
    for (const auto& [name, digest] : digests_in(folder_)) {
      if (name.ends_with(".gguf")) lines += fmt::format("{}  {}\n", digest, name);
    }
    EXPECT_EQ(contents(folder_ / "SHA256SUMS"), lines);
  }

  ReleaseOptions options_ = {.no_runtime = true};
  Path folder_ = scratch_ / "release";
};

TEST_F(Releases, HoldTheFilesThatConvertGivesAndACardThatSaysWhatWasNotMeasured) {
  const ReleaseReport report = release({"q4_k_m", "q8_0"}, folder_);
  EXPECT_TRUE(report.finished);
  EXPECT_THAT(digests_in(folder_),
              ElementsAre(testing::Key("README.md"), testing::Key("SHA256SUMS"), testing::Key("model-Q4_K_M.gguf"),
                          testing::Key("model-Q8_0.gguf"), testing::Key("release.json")));
  expect_true_checksums();
  convert_model({.source = model_, .output = output_, .types = {"q4_k_m"}});
  EXPECT_TRUE(contents(output_) == contents(folder_ / "model-Q4_K_M.gguf"));
  const std::string card = contents(folder_ / "README.md");
  EXPECT_THAT(card, HasSubstr("Quality was not measured, because no text was given"));
  EXPECT_THAT(card, HasSubstr("| " + format_bytes(file_size(output_)) + " |"));
  EXPECT_THAT(card, HasSubstr("    togguf release model -o model-GGUF --type q8_0,q4_k_m --no-runtime\n"));
  EXPECT_THAT(card, Not(HasSubstr(scratch_.path().string())));
  EXPECT_EQ(verify_models({.files = {folder_}, .no_runtime = true}).files.size(), 2U);
}

TEST_F(Releases, WriteOnlyTheTypeThatIsNewAndKeepThePublishersText) {
  release({"q8_0"}, folder_);
  scratch_.write("release/README.md", contents(folder_ / "README.md") + "\nThanks!\n");
  const ReleaseReport more = release({"q4_k_m"}, folder_);
  EXPECT_EQ(more.totals.bytes_written, file_size(folder_ / "model-Q4_K_M.gguf"));
  release({"q4_k_m", "q8_0"}, scratch_ / "at-once");
  EXPECT_EQ(contents(folder_ / "README.md"), contents(scratch_ / "at-once/README.md") + "\nThanks!\n");
  expect_true_checksums();
}

TEST_F(Releases, FollowAChangeOfTheWeights) {
  release({"q8_0"}, folder_);
  std::string shard = contents(shard_);
  shard[shard.size() - 1001] ^= 0x20;
  scratch_.write(shard_, shard);
  release({"q8_0"}, folder_);
  release({"q8_0"}, scratch_ / "fresh");
  EXPECT_EQ(digests_in(folder_), digests_in(scratch_ / "fresh"));
}

TEST_F(Releases, AreTheSameFromPartsOfWhichTheLastFinishes) {
  options_.convert.split_max_size = file_size(shard_) / 4;
  EXPECT_FALSE(release({"q8_0", "q4_0"}, folder_, {1, 2}).finished);
  EXPECT_FALSE(exists(folder_ / "README.md"));
  const ReleaseReport last = release({"q8_0", "q4_0"}, folder_, {0, 2});
  EXPECT_TRUE(last.finished);
  EXPECT_THAT(last.models.at(0).files.at(1).path.string(), testing::StartsWith("Q8_0/model-Q8_0-00002-of-"));
  release({"q8_0", "q4_0"}, scratch_ / "whole");
  EXPECT_EQ(digests_in(folder_), digests_in(scratch_ / "whole"));

  std::string split = contents(folder_ / last.models[0].files[1].path);
  split.back() ^= 1;
  scratch_.write(folder_ / last.models[0].files[1].path, split);
  EXPECT_TRUE(verify_models({.files = {folder_}, .no_runtime = true}).failed);
}

TEST_F(Releases, StayTrueAfterATemplateFixWhichLaterTypesGetToo) {
  release({"q8_0"}, folder_);
  const std::string fixed = "{{ messages[0].content }}";
  edit_metadata({.file = folder_, .edits = {.chat_template_text = fixed}});
  expect_true_checksums();
  EXPECT_THAT(contents(folder_ / "README.md"), HasSubstr("togguf edit model-GGUF --chat-template chat_template.jinja"));
  EXPECT_EQ(contents(folder_ / "chat_template.jinja"), fixed);

  const ReleaseReport more = release({"q8_0", "q4_0"}, folder_);
  EXPECT_LT(more.totals.bytes_written, file_size(folder_ / "model-Q8_0.gguf"));
  EXPECT_EQ(io::read_gguf(folder_ / "model-Q4_0.gguf").metadata.text("tokenizer.chat_template"), fixed);
  expect_true_checksums();

  scratch_.write(folder_ / "model-Q4_0.gguf", contents(folder_ / "model-Q4_0.gguf") + "x");
  EXPECT_THAT(test::error_of([&] { edit_metadata({.file = folder_, .edits = {.set = {"general.name=x"}}}); }),
              HasSubstr("release-changed"));
}

TEST_F(Releases, ReplaceNoCardOfAnothersAndWriteNothingInADryRun) {
  scratch_.write("release/README.md", "Mine");
  EXPECT_THAT(test::error_of([&] { release({"q8_0"}, folder_); }), HasSubstr("foreign-file"));
  EXPECT_EQ(contents(folder_ / "README.md"), "Mine");

  options_.convert.dry_run = true;
  const ReleaseReport report = release({"q8_0"}, scratch_ / "dry");
  EXPECT_EQ(report.estimate->folder_bytes, report.models.at(0).bytes);
  EXPECT_FALSE(exists(scratch_ / "dry") || exists(scratch_ / "dry.work"));
}

TEST_F(Releases, HandOnTheCardLast) {
  std::vector<std::string> names;
  options_.convert.delivery.on_file = [&](const FinishedFile& file) { names.push_back(file.path.filename()); };
  release({"q8_0"}, folder_);
  EXPECT_THAT(names, ElementsAre("model-Q8_0.gguf", "SHA256SUMS", "release.json", "README.md"));
}

TEST_F(Releases, ConvertMakesAFolderForEachType) {
  convert_model({.source = model_, .output = scratch_ / "{type}/m.gguf", .types = {"q8_0", "q4_0"}});
  EXPECT_TRUE(exists(scratch_ / "Q8_0/m.gguf") && exists(scratch_ / "Q4_0/m.gguf"));
  EXPECT_NE(test::error_of([&] { convert_model({.source = model_, .output = scratch_ / "typo/{type}/m.gguf"}); }), "");
}

TEST(ReleaseCard, TextFromTheSourceStaysText) {
  const std::string odd = "a\"\n---\n<script>|[x](y) `z` https://example.org";
  ReleaseRecord record = {.source = {.name = "m", .argument = odd, .license = {{"license", odd}}, .tags = {odd, "no"}},
                          .method = {.importance = odd, .unscored_because = "none"}};
  const std::string card = card_text(record);
  const size_t end = card.find("\n---\n");
  const YAML::Node front = YAML::Load(card.substr(4, end - 4));
  EXPECT_EQ(front["license"].Scalar(), odd);
  EXPECT_THAT(front["tags"].as<std::vector<std::string>>(), testing::IsSupersetOf({odd, std::string("no")}));
  for (const std::string& line : split(card.substr(end + 5), '\n')) {
    if (line.starts_with("    ")) continue;
    EXPECT_THAT(line, Not(testing::AnyOf(HasSubstr(" <script"), HasSubstr("[x]"), "---")));
  }
  EXPECT_EQ(markdown_text("_Q4_K_ <b>|*"), R"(\_Q4_K\_ \<b\>\|\*)");
  EXPECT_EQ(shell_word("it's $x"), R"('it'\''s $x')");
  EXPECT_EQ(shell_word("a\n'"), R"($'a\x0a\x27')");
}

TEST(ReleaseRungs, OnlyOneThatIsLargerAndWorseIsLeftOutAndForOneThatStays) {
  std::mt19937 random(4);
  for (int round = 0; round < 100; ++round) {
    std::vector<RecordedModel> models(6);
    for (size_t i = 0; i < models.size(); ++i) {
      models[i].model = {
          .type = std::to_string(i), .bytes = random() % 5, .quality = ReleasedQuality{1.0 * (random() % 1000)}};
    }
    mark_beaten(models);
    for (const RecordedModel& item : models) {
      const auto beats_it = [&](const RecordedModel& other) {
        return other.model.bytes < item.model.bytes && other.model.quality->divergence < item.model.quality->divergence;
      };
      ASSERT_EQ(std::ranges::any_of(models, beats_it), !item.model.left_out_for.empty());
      if (item.model.left_out_for.empty()) continue;
      const RecordedModel& winner = models[std::stoul(item.model.left_out_for)];
      EXPECT_TRUE(beats_it(winner) && winner.model.left_out_for.empty());
    }
  }
}

TEST(ReleaseRungs, AFourBitSourceIsKeptAndNeverMadeLarger) {
  std::vector<std::string> types;
  for (const RungChoice& choice : usual_rungs(20'000'000'000, 4.6, false)) types.push_back(choice.type);
  EXPECT_THAT(types, ElementsAre("auto", "q3_k_m"));
}

TEST(HeldOutText, IsAboutAnEighthAndSharesNoLineWithTheRest) {
  std::mt19937 random(5);
  for (int round = 0; round < 20; ++round) {
    std::string text;
    for (size_t line = 200 + random() % 500; line > 0; --line)
      text += fmt::format("<{}>{:{}}\n", line, "", 1 + random() % 80);
    const SplitText parts = hold_out(text, true);
    EXPECT_EQ(parts.calibration.size() + parts.held_out.size(), text.size());
    EXPECT_NEAR(8.0 * parts.held_out.size() / text.size(), 1, 0.25);
    for (const std::string& line : split(trim(parts.held_out), '\n')) {
      EXPECT_THAT(parts.calibration, Not(HasSubstr(std::string(trim(line)))));
    }
  }
  const std::string one_line = replace_all(std::string(800, 'x'), "x", "word ");
  EXPECT_NEAR(hold_out(one_line, false).held_out.size(), 500, 50);
  EXPECT_EQ(hold_out(one_line, true).held_out, "");
}

}  // namespace
}  // namespace togguf::tools
