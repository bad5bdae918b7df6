#include "tools/container/container.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "io/gguf/container_format.h"
#include "io/gguf/gguf.h"
#include "tests/support/scratch.h"

namespace togguf::tools {
namespace {

using testing::HasSubstr;

std::map<std::string, std::string> tree_of(const Path& folder) {
  std::map<std::string, std::string> tree;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const auto mode = static_cast<int>(entry.status().permissions());
    tree[entry.path().lexically_relative(folder)] =
        std::to_string(mode) + (entry.is_directory() ? " folder" : test::contents(entry));
  }
  return tree;
}

std::string container_naming(const std::vector<std::string>& paths, uint32_t mode = 0644) {
  Metadata metadata;
  metadata.set(io::kContainerKey, true);
  metadata.set(io::kContainerPathsKey, paths);
  metadata.set(io::kContainerModesKey, std::vector<uint32_t>(2, mode));
  const std::vector<io::GgufTensor> tensors = {{"a", {1}, TensorType::I8}, {"b", {1}, TensorType::I8, 32}};
  return io::encode_gguf_header(metadata, tensors) + std::string(33, 'x');
}

TEST(Container, AFolderComesBackExactlyAndPacksToTheSameBytes) {
  const test::Scratch scratch;
  std::mt19937 random(1);
  for (const std::string& name : {std::string("é \n.bin"), std::string("a/b/.hidden"), "a/" + std::string(200, 'n')}) {
    std::string bytes(random() % 5000, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    scratch.write("in/" + name, bytes);
  }
  permissions(scratch.write("in/zero-length", ""), std::filesystem::perms(0751));
  create_directories(scratch / "in/empty/too");
  scratch.write("in/.togguf-unpack/a", "left by a killed run");
  scratch.write("in/.togguf-unpack_.lock", "");
  permissions(scratch / "in/a/b", std::filesystem::perms(0700));
  permissions(scratch / "in/empty/too", std::filesystem::perms(0550));
  permissions(scratch / "in", std::filesystem::perms(0750));
  create_symlink(scratch.write("blob", "linked"), scratch / "in/link");

  EXPECT_EQ(pack({scratch / "in/", scratch / "1.gguf"}).files, 7);
  unpack({scratch / "1.gguf", scratch / "out"});
  EXPECT_EQ(tree_of(scratch / "out"), tree_of(scratch / "in"));
  pack({scratch / "out", scratch / "2.gguf"});
  EXPECT_TRUE(test::contents(scratch / "1.gguf") == test::contents(scratch / "2.gguf"));
}

TEST(Container, AnUnpackThatStoppedHalfWayIsFinished) {
  const test::Scratch scratch;
  for (const char* name : {"in/a", "in/b/c", "in/d"}) scratch.write(name, name);
  pack({scratch / "in", scratch / "c.gguf"});
  unpack({scratch / "c.gguf", scratch / "out"});
  create_directory(scratch / "out/.togguf-unpack");
  rename(scratch / "out/d", scratch / "out/.togguf-unpack/d");
  unpack({scratch / "c.gguf", scratch / "out"});
  EXPECT_EQ(tree_of(scratch / "out"), tree_of(scratch / "in"));

  scratch.write("out/b/c", "in/b/x");
  EXPECT_THAT(test::error_of([&] { unpack({scratch / "c.gguf", scratch / "out"}); }), HasSubstr("b: exists already"));
  EXPECT_EQ(test::contents(scratch / "out/b/c"), "in/b/x");
}

TEST(Container, PackRefusesWhatUnpackWould) {
  const test::Scratch scratch;
  Path deep = "in";
  for (int level = 0; level < 257; ++level) deep /= "d";
  create_directories(scratch / deep);
  EXPECT_THAT(test::error_of([&] { pack({scratch / "in", scratch / "c.gguf"}); }), HasSubstr("256 levels"));
}

TEST(Container, PackRefusesItsOwnOutputAndWhatIsNoFile) {
  const test::Scratch scratch;
  scratch.write("in/sub/a", "a");
  for (const char* output : {"in/c.gguf", "in/sub/a"}) {
    EXPECT_THAT(test::error_of([&] { pack({scratch / "in", scratch / output}); }), HasSubstr("inside the folder"));
  }
  create_directory_symlink(scratch.path(), scratch / "in/loop");
  EXPECT_THAT(test::error_of([&] { pack({scratch / "in", scratch / "c.gguf"}); }), HasSubstr("loop: cannot be packed"));
}

TEST(Container, UnpackNeverLeavesItsFolderAndReplacesNothing) {
  const test::Scratch scratch;
  scratch.write("top/out/mine", "mine");
  create_directory_symlink("..", scratch / "top/out/link");
  const auto before = tree_of(scratch / "top");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"a", "../b"}, "not a plain path"},
      {{"a", "b/../../../c"}, "not a plain path"},
      {{"a", (scratch / "top/b").string()}, "not a plain path"},
      {{"a", ""}, "not a plain path"},
      {{"a", std::string("..\0x", 4)}, "c.gguf: names"},
      {{"a", "link/b"}, "link: exists already"},
      {{"a", "mine"}, "mine: exists already"},
      {{"a", "a"}, "File exists"},
      {{"a"}, "2 tensors, but 1 paths"},
  };
  for (const auto& item : cases) {
    const Path container = scratch.write("c.gguf", container_naming(item.first));
    EXPECT_THAT(test::error_of([&] { unpack({container, scratch / "top/out"}); }), HasSubstr(item.second));
    EXPECT_EQ(tree_of(scratch / "top"), before);
  }
  const Path model = scratch.write("model.gguf", io::encode_gguf_header({}, {}));
  EXPECT_THAT(test::error_of([&] { unpack({model, scratch / "top/out"}); }), HasSubstr("not a container"));

  unpack({scratch.write("c.gguf", container_naming({"a", "b"}, 04755)), scratch / "top/out"});
  EXPECT_EQ(status(scratch / "top/out/a").permissions(), std::filesystem::perms(0755));
}

}  // namespace
}  // namespace togguf::tools
