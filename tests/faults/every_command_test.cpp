#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <set>

#include "io/gguf/gguf.h"
#include "tests/cli/run_togguf.h"
#include "tests/faults/faulty_disk.h"
#include "tests/support/sample_gguf.h"
#include "tests/support/scratch.h"
#include "tools/ollama/store.h"

namespace togguf::test {
namespace {

using Arguments = std::vector<std::string>;
// What a reader of the folder gets, or nothing if it cannot load.
using Loader = std::function<std::optional<std::string>()>;

enum class Gap { never, allowed };

class EveryCommand : public testing::TestWithParam<Fault> {
 protected:
  EveryCommand() {
    restore(folder_, {});
    write_source(/*seed=*/1);
  }

  void write_source(uint32_t seed) const { write_sample_gguf(source_, /*layers=*/1, /*vocabulary=*/9, seed); }
  static void must_run(const Arguments& command) {
    const Outcome outcome = run_togguf(command);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  // As llama.cpp does, this takes no notice of the plan id.
  static Loader model_at(const Path& path) {
    return [path] {
      std::string bytes;
      const std::string error = error_of([&] {
        for (const io::GgufFile& file : io::read_gguf_splits(path)) bytes += contents(file.file->path);
      });
      return error.empty() ? std::optional(bytes) : std::nullopt;
    };
  }

  // Runs the command from the folder as it is, with the fault at each system call in turn. After each, what loads is
  // wholly old or wholly new, and the same command again gives the new.
  void strike_every_call(const Arguments& command, const Loader& load, Gap gap) const {
    const FolderImage start = image_of(folder_);
    const std::optional<std::string> older = load();
    must_run(command);
    const std::optional<std::string> newer = load();
    ASSERT_TRUE(newer && newer != older);

    std::set<FolderImage> seen;
    const auto check = [&](const Outcome& outcome) {
      const std::optional<std::string> loaded = load();
      const bool may_be_older = loaded == older || (!loaded && gap == Gap::allowed);
      EXPECT_TRUE(loaded == newer || (may_be_older && outcome.status != 0))
          << outcome.err << testing::PrintToString(names_in(folder_));
      if (!seen.insert(image_of(folder_)).second) return;
      must_run(command);
      EXPECT_TRUE(load() == newer) << outcome.err;
    };
    for (size_t step = 0; !HasFailure(); ++step) {
      SCOPED_TRACE(step);
      restore(folder_, start);
      std::optional<FaultyDisk> disk(std::in_place, folder_, GetParam(), step);
      const Outcome outcome = run_togguf(command);
      if (!disk->struck()) {
        EXPECT_GT(step, 10);
        return;
      }
      const std::vector<FolderImage> images = disk->after_power_cut();
      disk.reset();
      EXPECT_THAT(outcome.status, testing::AnyOf(0, 1));
      check(outcome);  // with the times and attributes that an image lacks
      for (const FolderImage& image : images) {
        if (outcome.status != 0 && seen.contains(image)) continue;
        restore(folder_, image);
        check(outcome);
      }
    }
  }

  Arguments split_command(const Arguments& more = {}) const {
    Arguments command = {"convert", source_, "-o", folder_ / "m.gguf", "--split-max-tensors=1", "--threads=1"};
    command.insert(command.end(), more.begin(), more.end());
    return command;
  }

  Scratch scratch_;
  Path folder_ = scratch_ / "out";
  Path source_ = scratch_ / "source.gguf";
  Loader splits_ = model_at(folder_ / "m-00001-of-00003.gguf");
};

TEST_P(EveryCommand, SplitsOverAnOlderSet) {
  must_run(split_command());
  write_source(/*seed=*/2);
  strike_every_call(split_command(), splits_, Gap::allowed);
}

TEST_P(EveryCommand, SplitsOverAnOlderSetThatLacksOne) {
  must_run(split_command());
  std::filesystem::remove(folder_ / "m-00001-of-00003.gguf");
  std::filesystem::remove(folder_ / "m-00002-of-00003.gguf");
  write_source(/*seed=*/2);
  strike_every_call(split_command(), splits_, Gap::allowed);
}

TEST_P(EveryCommand, TheLastPartOverAnOlderSetOnAPlainFileSystem) {
  const PlainFileSystem plain(EOPNOTSUPP);
  must_run(split_command());
  write_source(/*seed=*/2);
  must_run(split_command({"--part=1/2"}));
  strike_every_call(split_command({"--part=2/2"}), splits_, Gap::allowed);
}

TEST_P(EveryCommand, EditInPlaceAndThroughACopy) {
  const Path model = folder_ / "m.gguf";
  std::filesystem::copy_file(source_, model);
  // The first has no room in the header, and makes some for the second.
  strike_every_call({"edit", model, "--set", "general.name=" + std::string(100, 'a')}, model_at(model), Gap::never);
  strike_every_call({"edit", model, "--set", "general.name=b"}, model_at(model), Gap::allowed);
}

TEST_P(EveryCommand, CreateOverAnOlderModel) {
  const tools::OllamaStore store(folder_);
  const Arguments command = {
      "create",  "m",     "-f",          scratch_.write("Modelfile", "FROM source.gguf\nSYSTEM brief"),
      "--store", folder_, "--threads=1", "--ollama-version=0.24"};
  const Loader load = [&] {
    std::string bytes;
    const std::string error = error_of([&] {
      tools::OllamaManifest manifest = store.find(*tools::OllamaName::parse("m")).value_or(tools::OllamaManifest());
      manifest.layers.push_back(manifest.config);
      for (const tools::OllamaLayer& layer : manifest.layers) bytes += io::read_file(store.path_of(layer), 1 << 20);
    });
    return error.empty() ? std::optional(bytes) : std::nullopt;
  };
  must_run(command);
  write_source(/*seed=*/2);
  strike_every_call(command, load, Gap::never);
}

TEST_P(EveryCommand, PackOverAnOlderContainer) {
  const Arguments command = {"pack", scratch_ / "files", "-o", folder_ / "p.gguf"};
  scratch_.write("files/inner/a", "one");
  must_run(command);
  scratch_.write("files/b", "two");
  strike_every_call(command, model_at(folder_ / "p.gguf"), Gap::never);
}

TEST_P(EveryCommand, UnpackShowsOnlyWholeFiles) {
  scratch_.write("files/inner/a", "one");
  scratch_.write("files/inner/b", std::string(9000, 'b'));
  scratch_.write("files/c", "three");
  const FolderImage packed = image_of(scratch_ / "files");
  must_run({"pack", scratch_ / "files", "-o", scratch_ / "p.gguf"});
  const Loader load = [&]() -> std::optional<std::string> {
    FolderImage shown = std::filesystem::exists(folder_ / "u") ? image_of(folder_ / "u") : FolderImage();
    std::erase_if(shown, [](const auto& entry) { return entry.first.starts_with(".togguf"); });
    for (const auto& entry : shown) EXPECT_THAT(packed, testing::Contains(entry));
    return shown == packed ? std::optional("all") : std::nullopt;
  };
  strike_every_call({"unpack", scratch_ / "p.gguf", "-o", folder_ / "u"}, load, Gap::allowed);
}

INSTANTIATE_TEST_SUITE_P(, EveryCommand, testing::Values(Fault::failure, Fault::power_cut),
                         [](const auto& fault) { return fault.param == Fault::failure ? "Failure" : "PowerCut"; });

TEST(PlainFileSystem, FinishedSplitsAreKeptThroughReceiptsBesideThem) {
  const PlainFileSystem plain(EOPNOTSUPP);
  const Scratch scratch;
  write_sample_gguf(scratch / "source.gguf");
  const Arguments command = {"convert",          scratch / "source.gguf", "-o",
                             scratch / "m.gguf", "--split-max-tensors=2", "--json"};
  EXPECT_THAT(run_togguf(command).out, testing::ContainsRegex(R"("bytes_resumed": ?0)"));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(run_togguf(command).out, testing::ContainsRegex(R"("bytes_written": ?0)"));
  }
}

}  // namespace
}  // namespace togguf::test
