#include "io/checkpoint/pytorch.h"

#include <gmock/gmock.h>

#include "io/checkpoint/pickle.h"
#include "io/checkpoint/weights.h"
#include "tests/support/scratch.h"
#include "tests/support/torch.h"
#include "tests/support/weights.h"

namespace togguf::io {
namespace {

using test::pickled_call;
using test::pickled_state_dict;
using test::pickled_tensor;
using testing::AllOf;
using testing::HasSubstr;

// Its one storage holds the floats 0 to 5.
std::string torch_archive(const std::string& pickle, bool zip64 = false) {
  return test::zip_bytes({{"m/data.pkl", pickle},
                          {"m/byteorder", "little"},
                          {"m/data/0", test::weight("", {6}, {0, 1, 2, 3, 4, 5}).bytes}},
                         zip64);
}

std::string torch_archive_of(const std::string& value) { return torch_archive(pickled_state_dict({{"up", value}})); }

TEST(PyTorch, EveryKindOfViewOfOneStorageReadsItsOwnValues) {
  struct Case {
    std::string pickled;
    std::vector<double> values;
    bool strided = false;
  };
  const std::string row = pickled_tensor({{3}, {1}, 3});
  const std::string row_arguments = row.substr(row.find('('), row.size() - row.find('(') - 1);
  const std::vector<Case> cases = {
      {pickled_tensor({{2, 3}, {3, 1}}), {0, 1, 2, 3, 4, 5}},
      {pickled_tensor({{3, 2}, {1, 3}}), {0, 3, 1, 4, 2, 5}, true},
      {pickled_tensor({{2, 2}, {3, 1}, 1}), {1, 2, 4, 5}, true},
      {pickled_tensor({{2, 2}, {0, 1}, 4}), {4, 5, 4, 5}, true},
      {pickled_tensor({{1, 2, 1, 1}, {uint64_t{1} << 40, 1, 300, 70'000}}), {0, 1}},
      {pickled_tensor({{}, {}, 5}), {5}},
      {pickled_tensor({{0, 3}, {3, 1}, 9}), {}},
      {pickled_tensor(
           {{2}, {1}, 2, "0", 24, "torch.storage\nUntypedStorage", "_rebuild_tensor_v3", "ctorch\nfloat32\n"}),
       {2, 3}},
      {pickled_call("torch._utils", "_rebuild_parameter", row + "\x88}"), {3, 4, 5}},
      {pickled_call("torch._tensor", "_rebuild_from_type_v2",
                    "ctorch._utils\n_rebuild_tensor_v2\nctorch\nTensor\n" + row_arguments + "}"),
       {3, 4, 5}},
      {row + "q\7", {3, 4, 5}},
      {"h\7", {3, 4, 5}},
  };
  test::NamedBytes items = {{"step", "K\7"}, {"extra_state", "N"}};
  for (const Case& item : cases) items.emplace_back(std::to_string(items.size()), item.pickled);

  const test::Scratch scratch;
  for (const bool zip64 : {false, true}) {
    const auto tensors = read_pytorch(scratch.write("a.bin", torch_archive(pickled_state_dict(items), zip64)));
    ASSERT_EQ(tensors.size(), cases.size());
    for (size_t i = 0; i < cases.size(); ++i) {
      EXPECT_EQ(read_numbers(tensors[i]), cases[i].values) << i;
      EXPECT_EQ(!tensors[i].strides.empty(), cases[i].strided) << i;
    }
  }
}

TEST(PyTorch, ShardsAreFoundBesideASafetensorsIndexWithoutShards) {
  const test::Scratch scratch;
  const std::string tensor = pickled_tensor({{6}, {1}});
  scratch.write("model.safetensors.index.json", R"({"weight_map":{"up":"absent.safetensors"}})");
  scratch.write("pytorch_model-00001-of-00002.bin",
                torch_archive(pickled_state_dict({{"state_dict", test::pickled_dict({{"up", tensor}})}})));
  scratch.write("pytorch_model-00002-of-00002.bin",
                torch_archive(pickled_state_dict(
                    {{"epoch", "K\1"}, {"model_state_dict", test::pickled_dict({{"down", tensor}})}})));
  scratch.write("training_args.bin", "other");
  const auto tensors = read_weights(scratch.path());
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors[0].name, "down");
}

TEST(PyTorch, ABrokenOrForeignFileIsRefusedWithItsNameAndTheCause) {
  const std::string good = torch_archive_of(pickled_tensor({{6}, {1}}));
  const auto in_directory = [&](size_t at, char byte) {
    return std::string(good).replace(good.rfind("PK\1\2") + at, 1, 1, byte);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\x80\2\x8A\nl\xFC\x9C", "torch.save(torch.load("},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {good.substr(0, good.size() - 30), "truncated"},
      {in_directory(10, 8), "m/data/0 is compressed"},
      {in_directory(45, 1), "m/data/0 lies outside"},
      {in_directory(42, 1), "not where it should be"},
      {test::zip_bytes({{"m/other", ""}}), "without data.pkl"},
      {test::zip_bytes({{"m/a", ""}, {"m/a", ""}}), "twice"},
      {test::zip_bytes({{"m/byteorder", "big"}}), "big-endian"},
      {torch_archive_of(pickled_call("os", "mkdir", test::pickled_text("made"))), "os.mkdir"},
      {torch_archive("\x8C\x08"
                     "builtins\x8C\x04"
                     "eval\x93."),
       "builtins.eval"},
      {torch_archive("ios\nmkdir\n."), "opcode 0x69"},
      {torch_archive("]."), "other than a state dict"},
      {torch_archive("}(Ns."), "stack runs empty"},
      {torch_archive("h\5."), "lacks"},
      {torch_archive("Nr\xFF\xFF\xFF\xFF."), "memo index"},
      {torch_archive("X\xFF\xFF\xFF\xFF."), "ends early"},
      {torch_archive(std::string(kMaxPickleSteps, '(') + "}."), "more steps"},
      {torch_archive_of("]q\2h\2a"), "up is not a tensor"},
      {torch_archive_of(pickled_tensor({{6}, {1}}) + "}b"), "no list or dict"},
      {torch_archive_of(pickled_tensor({{6}, {1, 1}})), "up is not a tensor"},
      {torch_archive_of(pickled_tensor({{2}, {~uint64_t{0}}, 1})), "up is not a tensor"},
      {torch_archive_of(pickled_tensor({{6}, {1}, 1})), "does not fit"},
      {torch_archive_of(pickled_tensor({{5}, {uint64_t{1} << 62}})), "does not fit"},
      {torch_archive_of(pickled_tensor({{6}, {1}, 0, "9"})), "the storage 9"},
      {torch_archive_of(pickled_tensor({{6}, {1}, 0, "0", 7})), "should hold 7"},
      {torch_archive_of(pickled_tensor({.more_arguments = test::pickled_dict({{"neg", "\x88"}})})), "negated"},
  };
  const test::Scratch scratch;
  for (const auto& item : cases) {
    const Path file = scratch.write(std::to_string(&item - cases.data()), item.first);
    EXPECT_THAT(test::error_of([&] { read_pytorch(file); }), AllOf(HasSubstr(file.string()), HasSubstr(item.second)));
  }
}

}  // namespace
}  // namespace togguf::io
