#include "quant/importance/imatrix.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "io/gguf/gguf.h"
#include "tests/quant/recipe/model_facts.h"
#include "tests/support/scratch.h"

namespace togguf::quant {
namespace {

using test::error_of;
using test::OutlinedModel;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

struct SumsOfTensor {
  std::string name;
  std::vector<float> sums;
  std::vector<float> counts;
};

template <typename T>
std::string raw_bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string gguf_form(const std::vector<SumsOfTensor>& entries) {
  std::vector<io::GgufTensor> tensors;
  std::string data;
  const auto add = [&](const std::string& name, uint64_t matrices, const std::vector<float>& values) {
    tensors.push_back({name, {matrices, values.size() / matrices}, TensorType::F32, data.size()});
    data += raw_bytes(values);
    data.resize(round_up(data.size(), io::kGgufAlignment));
  };
  for (const SumsOfTensor& entry : entries) {
    add(entry.name + ".in_sum2", entry.counts.size(), entry.sums);
    add(entry.name + ".counts", entry.counts.size(), entry.counts);
  }
  Metadata metadata;
  metadata.set("imatrix.datasets", std::vector<std::string>{"/home/me/text.txt"});
  metadata.set("imatrix.chunk_count", uint32_t{7});
  return io::encode_gguf_header(metadata, tensors) + data;
}

std::string legacy_form(const std::vector<SumsOfTensor>& entries) {
  constexpr float kCalls = 4;
  const auto number = [](size_t value) { return raw_bytes<uint32_t>({static_cast<uint32_t>(value)}); };
  std::string bytes = number(entries.size());
  for (SumsOfTensor entry : entries) {
    for (size_t i = 0; i < entry.sums.size(); ++i) {
      const float count = entry.counts[i * entry.counts.size() / entry.sums.size()];
      entry.sums[i] = (count > 0 ? entry.sums[i] / count : 1) * kCalls;
    }
    bytes += number(entry.name.size()) + entry.name + number(4) + number(entry.sums.size()) + raw_bytes(entry.sums);
  }
  return bytes + number(7) + number(11) + "C:\\text.txt";
}

class ImatrixForms : public testing::TestWithParam<bool> {
 protected:
  Imatrix load(const std::vector<SumsOfTensor>& entries, ImatrixOptions options = {}) {
    options.path = scratch_.write("imatrix.dat", GetParam() ? legacy_form(entries) : gguf_form(entries));
    return {options, model_.tensors, model_.notices};
  }

  std::vector<float> columns(const Imatrix& imatrix, const std::string& name, uint64_t matrix = 0) const {
    std::vector<float> values(2);
    return imatrix.read(model_.index_of(name), matrix, values) ? values : std::vector<float>();
  }

  test::Scratch scratch_;
  OutlinedModel model_{{.layers = 2, .experts = 3, .width = 2, .feed_forward = 2}};
  const SumsOfTensor query_{"blk.0.attn_q.weight", {4, 6}, {2}};
};

INSTANTIATE_TEST_SUITE_P(, ImatrixForms, testing::Bool(),
                         [](const auto& test) { return test.param ? "Legacy" : "Gguf"; });

TEST_P(ImatrixForms, GivesEachExpertItsOwnMeansAndListsWhatItMisses) {
  const Imatrix imatrix = load({query_, {"blk.1.ffn_down_exps.weight", {2, 4, 0, 0, 12, 20}, {1, 0, 4}}});
  EXPECT_THAT(columns(imatrix, "blk.1.ffn_down_exps.weight", 1), ElementsAre(1, 1));
  EXPECT_THAT(columns(imatrix, "blk.1.ffn_down_exps.weight", 2), ElementsAre(3, 5));
  EXPECT_THAT(columns(imatrix, "blk.1.attn_q.weight"), ElementsAre());
  EXPECT_TRUE(model_.at("blk.0.attn_q.weight").has_importance);
  EXPECT_FALSE(model_.at("blk.1.attn_q.weight").has_importance);
  EXPECT_THAT(test::texts_of(model_.notices),
              ElementsAre(HasSubstr("blk.{0-1}.attn_k.weight"), HasSubstr("1 of blk.1.ffn_down_exps")));
}

TEST_P(ImatrixForms, TheHeadsOfLatentAttentionShareOneCount) {
  const std::string name = "blk.0.attn_k_b.weight";
  model_.tensors.push_back({name, {3, 4, 2}, TensorType::BF16, {}, false});
  const Imatrix imatrix = load({{name, {2, 4, 6, 8, 10, 12}, {2}}});
  EXPECT_THAT(columns(imatrix, name, 0), ElementsAre(1, 2));
  EXPECT_THAT(columns(imatrix, name, 2), ElementsAre(5, 6));
  EXPECT_EQ(imatrix.input_count(model_.index_of(name), 2), GetParam() ? std::nullopt : std::optional(2.0F));
}

TEST_P(ImatrixForms, FusedGateAndUpServeTheSeparateTensorsAndTheReverse) {
  model_.at("blk.1.ffn_gate_exps.weight").name = "blk.1.ffn_gate_up_exps.weight";
  const Imatrix imatrix = load({{"blk.0.ffn_gate_up_exps.weight", {1, 2, 3, 4, 5, 6}, {1, 1, 1}},
                                {"blk.1.ffn_gate_exps.weight", {6, 5, 4, 3, 2, 1}, {1, 1, 1}}});
  EXPECT_THAT(columns(imatrix, "blk.0.ffn_gate_exps.weight", 1), ElementsAre(3, 4));
  EXPECT_THAT(columns(imatrix, "blk.0.ffn_up_exps.weight", 1), ElementsAre(3, 4));
  EXPECT_THAT(columns(imatrix, "blk.1.ffn_gate_up_exps.weight", 1), ElementsAre(4, 3));
}

TEST_P(ImatrixForms, AnEntryOfZerosGivesUniformImportance) {
  EXPECT_THAT(columns(load({{query_.name, {0, 0}, {5}}}), query_.name), ElementsAre(1, 1));
  EXPECT_THAT(test::texts_of(model_.notices), Contains(HasSubstr("uniform importance: blk.0.attn_q.weight")));
}

TEST_P(ImatrixForms, RefusesAnotherModelsAndBrokenValues) {
  const std::pair<SumsOfTensor, const char*> cases[] = {
      {{"blk.0.attn_k.weight", {1, 2, 3}, {1}}, "another model"},
      {{"blk.0.ffn_up_exps.weight", {1, 2, 3, 4}, {1, 1}}, "another model"},
      {{"blk.2.attn_k.weight", {1, 2}, {1}}, "another model"},
      {{"blk.0.ffn_up.weight", {1, 2}, {1}}, "another model"},
      {{"blk.0.attn_k.weight", {1, NAN}, {1}}, "not finite"},
      {{"blk.0.attn_k.weight", {-1, 2}, {1}}, "negative"},
  };
  for (const auto& bad : cases) {
    const std::string message = error_of([&] { load({query_, bad.first}); });
    EXPECT_THAT(message, testing::AllOf(HasSubstr("imatrix.dat"), HasSubstr(bad.first.name), HasSubstr(bad.second)));
  }
}

TEST_P(ImatrixForms, RefusesAFileThatEndsWithinAnEntry) {
  const std::string whole = GetParam() ? legacy_form({query_}) : gguf_form({query_});
  for (size_t size = 0; size + 32 < whole.size(); size += 3) {
    const ImatrixOptions options{scratch_.write("cut.dat", whole.substr(0, size)), {}, {}, {}};
    EXPECT_THAT(error_of([&] { Imatrix(options, model_.tensors, model_.notices); }), HasSubstr("cut.dat")) << size;
  }
}

TEST_P(ImatrixForms, FiltersBySubstring) {
  const std::vector<SumsOfTensor> entries = {query_, {"blk.0.attn_k.weight", {1, 2}, {1}}};
  load(entries, {"", {"attn_k", "wombat"}, {}, {}});
  EXPECT_FALSE(model_.at(query_.name).has_importance);
  EXPECT_TRUE(model_.at("blk.0.attn_k.weight").has_importance);
  EXPECT_THAT(test::texts_of(model_.notices), Contains(HasSubstr("filter wombat matches no tensor")));
  EXPECT_TRUE(load(entries, {"", {}, {"attn"}, {}}).empty());
}

TEST_P(ImatrixForms, FollowsPrunedLayersToTheirNewNumbers) {
  const Imatrix imatrix = load({query_, {"blk.2.attn_q.weight", {8, 9}, {1}}}, {"", {}, {}, {0}});
  EXPECT_THAT(columns(imatrix, "blk.0.attn_q.weight"), ElementsAre());
  EXPECT_THAT(columns(imatrix, "blk.1.attn_q.weight"), ElementsAre(8, 9));
}

TEST_P(ImatrixForms, RecordsNamesWithoutFolders) {
  Metadata metadata;
  load({query_}).describe(metadata);
  EXPECT_EQ(metadata.text("quantize.imatrix.file"), "imatrix.dat");
  EXPECT_EQ(metadata.text("quantize.imatrix.dataset"), "text.txt");
  EXPECT_EQ(metadata.number("quantize.imatrix.entries_count"), 1);
  EXPECT_EQ(metadata.number("quantize.imatrix.chunks_count"), 7);
}

}  // namespace
}  // namespace togguf::quant
