#include <atomic>
#include <stdexcept>
#include <thread>

#include "base/sha256.h"
#include "tests/convert/folder_contents.h"
#include "tests/support/tiny_checkpoint.h"
#include "togguf/convert.h"

namespace togguf::test {
namespace {

class OnFile : public WithTinyCheckpoint {
 protected:
  OnFile() {
    for (const char* folder : {"out", "moved", "plain"}) create_directory(scratch_ / folder);
  }

  void use_script(const std::string& script) {
    options_.delivery.program = "sh";
    options_.delivery.program_arguments = {"-c", script, scratch_.path()};
  }

  // A shell would make something else of this name.
  ConvertOptions options_ = {.source = model_, .output = scratch_ / "out/a $(b);'.gguf", .split_max_tensors = 5};
};

TEST_F(OnFile, AProgramMayMoveEveryFileAwayAndTheChecksumsStillHold) {
  ConvertOptions plain = options_;
  plain.output = scratch_ / "plain" / options_.output.filename();
  plain.checksums = options_.checksums = true;
  convert_model(plain);
  options_.delivery.program = "mv";
  options_.delivery.program_arguments = {"{}", scratch_ / "moved"};
  options_.delivery.on_file = [&](const FinishedFile& file) {
    const std::string bytes = contents(scratch_ / "moved" / file.path.filename());
    EXPECT_EQ(file.bytes, bytes.size());
    EXPECT_EQ(file.sha256, file.type.empty() ? "" : sha256(bytes));
  };
  convert_model(options_);
  EXPECT_TRUE(is_empty(scratch_ / "out"));
  EXPECT_TRUE(contents_of_folder(scratch_ / "moved") == contents_of_folder(scratch_ / "plain"));
}

TEST_F(OnFile, AfterItsFailureARerunHandsOnTheSameFileWithoutConverting) {
  options_.split_max_tensors.reset();
  options_.delivery.keep_program_output = true;
  use_script("echo $TOGGUF_FILE_TYPE is too heavy >&2; exit 3");
  EXPECT_THAT(error_of([&] { convert_model(options_); }),
              testing::EndsWith("sh exited with 3: BF16 is too heavy [on-file-failed]"));
  use_script(R"(cp "$1" "$0/moved")");
  EXPECT_EQ(convert_model(options_).totals.bytes_read, 0);
  EXPECT_TRUE(exists(scratch_ / "moved" / options_.output.filename()));
}

TEST_F(OnFile, OverAnOlderSetTheLastPartHandsOnEveryPartsFiles) {
  ConvertOptions older = options_;
  older.types = {"f16"};
  const size_t count = convert_model(older).files.size();
  size_t calls = 0;
  options_.delivery.on_file = [&](const FinishedFile& file) { calls += file.is_earlier ? 0 : 1; };
  for (const size_t part : {0, 1}) {
    options_.part = {part, 2};
    convert_model(options_);
    EXPECT_EQ(calls, part * count);
  }
}

TEST_F(OnFile, AMissingProgramIsRefusedBeforeAnyWork) {
  options_.delivery.program = "true; false";
  EXPECT_THAT(error_of([&] { convert_model(options_); }), testing::EndsWith("[no-program]"));
  EXPECT_TRUE(is_empty(scratch_ / "out"));
}

TEST_F(OnFile, AStopEndsAProgramThatWouldNot) {
  use_script(R"(touch "$0/started"; exec sleep 600)");
  std::atomic<bool> stop = false;
  const std::jthread watcher([&](const std::stop_token& over) {
    while (!over.stop_requested() && !exists(scratch_ / "started")) std::this_thread::yield();
    stop = true;
  });
  EXPECT_THAT(error_of([&] { convert_model(options_, {.stop = &stop}); }),
              testing::EndsWith("[interrupted-resumable]"));
}

TEST_F(OnFile, TheCallbacksExceptionReachesTheCaller) {
  options_.delivery.on_file = [](const FinishedFile&) { throw std::range_error("mine"); };
  EXPECT_THROW(convert_model(options_), std::range_error);
}

}  // namespace
}  // namespace togguf::test
