#include <fcntl.h>
#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <random>

#include "pipeline/jobs/factor_cache.h"
#include "pipeline/run.h"
#include "quant/codec.h"
#include "quant/importance/moments_layout.h"
#include "tests/support/scratch.h"
#include "togguf/convert.h"
#include "verify/source/source_comparison.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

// A GGUF file's contents, to change before it is written.
struct GgufDraft {
  struct Tensor {
    Shape shape;
    TensorType type;
    std::vector<float> values;
  };
  Metadata metadata;
  std::map<std::string, Tensor> tensors;

  std::string bytes() const {
    std::vector<io::GgufTensor> listed;
    std::string data;
    for (const auto& [name, tensor] : tensors) {
      listed.push_back({name, tensor.shape, tensor.type, data.size()});
      data.resize(round_up(data.size() + listed.back().bytes(), io::kGgufAlignment));
      quant::quantize(tensor.type, {tensor.values.data(), 1, tensor.values.size()},
                      reinterpret_cast<std::byte*>(&data[listed.back().offset]));
    }
    return io::encode_gguf_header(metadata, listed) + data;
  }
};

// Inputs that are one shared cause plus noise: H = tokens * (loads loads^T + I).
struct InputShare {
  float tokens;
  uint32_t seed;

  std::vector<float> loads(size_t columns, size_t matrix) const {
    std::minstd_rand random(seed + 100 * matrix);
    std::vector<float> values(columns);
    for (float& value : values) value = static_cast<float>(random() % 9) - 4;
    return values;
  }
};

class WithStatistics : public testing::Test {
 protected:
  static constexpr uint64_t kSpan = 256;
  static constexpr InputShare kProse{.tokens = 1 << 15, .seed = 1};
  static constexpr InputShare kCode{.tokens = 1 << 16, .seed = 2};
  const std::string query_ = "blk.0.attn_q.weight";
  const std::string key_ = "blk.0.attn_k.weight";
  const std::string experts_ = "blk.1.ffn_down_exps.weight";

  WithStatistics() {
    model_.metadata.set("general.architecture", "llama");
    model_.metadata.set("llama.block_count", uint32_t{2});
    std::mt19937 random(3);
    std::normal_distribution<float> bell(0, 0.02F);
    for (const auto& [name, shape] : {std::pair(query_, Shape{150, 512}), {key_, {9, 512}}, {experts_, {3, 20, 256}}}) {
      std::vector<float> weights(element_count(shape));
      for (float& weight : weights) weight = bell(random);
      model_.tensors[name] = {shape, TensorType::F32, weights};
    }
    source_ = scratch_.write("source.gguf", model_.bytes());
  }

  // Over the matrices [first, end).
  static std::vector<float> correlations(const std::vector<InputShare>& shares, size_t columns, size_t first,
                                         size_t end) {
    std::vector<float> values(quant::correlation_count(columns, kSpan));
    std::vector<float> roots(columns);
    const auto each_pair = [&](const auto& visit) {
      for (size_t i = 0, at = 0; i < columns; ++i) {
        for (size_t j = i / kSpan * kSpan; j < i; ++j) visit(values[at++], i, j);
      }
    };
    for (const InputShare& share : shares) {
      for (size_t matrix = first; matrix < end; ++matrix) {
        const std::vector<float> loads = share.loads(columns, matrix);
        for (size_t i = 0; i < columns; ++i) roots[i] += share.tokens * (loads[i] * loads[i] + 1);
        each_pair([&](float& value, size_t i, size_t j) { value += share.tokens * loads[i] * loads[j]; });
      }
    }
    for (float& root : roots) root = std::sqrt(root);
    each_pair([&](float& value, size_t i, size_t j) { value /= roots[i] * roots[j]; });
    return values;
  }

  GgufDraft statistics(const std::vector<InputShare>& shares = {kProse}) const {
    GgufDraft draft;
    draft.metadata.set(std::string(quant::kStatisticsVersionKey), quant::kStatisticsVersion);
    draft.metadata.set(std::string(quant::kSpanKey), uint32_t{kSpan});
    draft.metadata.set(std::string(quant::kSharedInputsKey), std::vector<std::string>{key_ + "=" + query_});
    for (const auto& [name, tensor] : model_.tensors) {
      const uint64_t columns = row_length(tensor.shape);
      const uint64_t matrices = name == experts_ ? 3 : 1;
      std::vector<float> sums(matrices * columns), counts(matrices), own;
      for (size_t matrix = 0; matrix < matrices; ++matrix) {
        for (const InputShare& share : shares) {
          counts[matrix] += share.tokens;
          size_t i = matrix * columns;
          for (const float load : share.loads(columns, matrix)) sums[i++] += share.tokens * (load * load + 1);
        }
        if (matrices > 1) std::ranges::copy(correlations(shares, columns, matrix, matrix + 1), std::back_inserter(own));
      }
      draft.tensors[name + ".in_sum2"] = {{matrices, columns}, TensorType::F32, sums};
      draft.tensors[name + ".counts"] = {{matrices, 1}, TensorType::F32, counts};
      if (name == key_) continue;
      const uint64_t count = quant::correlation_count(columns, kSpan);
      draft.tensors[name + ".correlations"] = {{count}, TensorType::F16, correlations(shares, columns, 0, matrices)};
      if (matrices > 1) draft.tensors[name + ".expert_correlations"] = {{matrices, count}, TensorType::F16, own};
    }
    return draft;
  }

  ConvertOptions options(const GgufDraft& draft, const std::string& type = "q4_k_s") {
    ConvertOptions options{
        .source = source_, .output = scratch_ / fmt::format("out{}.gguf", ++outputs_), .types = {type}};
    options.quantize.imatrix = scratch_.write(fmt::format("{}/statistics.gguf", outputs_), draft.bytes());
    options.quantize.pure = true;
    return options;
  }

  static std::map<std::string, std::vector<float>> decoded(const Path& path) {
    std::map<std::string, std::vector<float>> tensors;
    for (const io::GgufFile& gguf : io::read_gguf_splits(path)) {
      const std::string bytes = contents(gguf.file->path);
      for (const io::GgufTensor& tensor : gguf.tensors) {
        std::vector<float>& values = tensors[tensor.name] = std::vector<float>(element_count(tensor.shape));
        quant::dequantize(tensor.type, reinterpret_cast<const std::byte*>(&bytes[gguf.bytes_of(tensor).offset]),
                          values.size(), values.data());
      }
    }
    return tensors;
  }
  static std::map<std::string, std::vector<float>> converted(const ConvertOptions& options) {
    return decoded(convert_model(options).files.front().path);
  }

  // The mean square of the error in a tensor's output.
  double loss(const std::string& name, const std::vector<float>& stored, const InputShare& share = kProse) const {
    const GgufDraft::Tensor& tensor = model_.tensors.at(name);
    const size_t columns = row_length(tensor.shape);
    double total = 0;
    for (size_t first = 0; first < stored.size(); first += columns) {
      const std::vector<float> loads = share.loads(columns, first / columns / matrix_rows(tensor.shape));
      double shared = 0;
      for (size_t i = 0; i < columns; ++i) {
        const double error = tensor.values[first + i] - stored[first + i];
        shared += error * loads[i];
        total += error * error;
      }
      total += shared * shared;
    }
    return total;
  }

  Scratch scratch_;
  GgufDraft model_;
  Path source_;
  int outputs_ = 0;
};

TEST_F(WithStatistics, FeedbackCutsEachTensorsLossAndWithoutItTheFileIsThatOfAPlainImatrix) {
  GgufDraft draft = statistics();
  const auto with = converted(options(draft));
  ConvertOptions declined = options(draft);
  declined.quantize.no_feedback = true;
  for (const auto& [name, without] : converted(declined))
    EXPECT_LT(loss(name, with.at(name)), 0.4 * loss(name, without)) << name;

  std::erase_if(draft.tensors, [](const auto& tensor) { return tensor.first.ends_with("correlations"); });
  EXPECT_TRUE(contents(convert_model(options(draft)).files[0].path) == contents(declined.output));
}

TEST_F(WithStatistics, ExpertsWithoutMomentsOfTheirOwnUseThePooledOnes) {
  GgufDraft draft = statistics();
  draft.tensors.erase(experts_ + ".expert_correlations");
  ConvertOptions declined = options(draft);
  declined.quantize.no_feedback = true;
  EXPECT_LT(loss(experts_, converted(options(draft)).at(experts_)),
            0.7 * loss(experts_, converted(declined).at(experts_)));
}

TEST_F(WithStatistics, ThreadsMemoryLaddersAndPartsGiveTheSameWeights) {
  const GgufDraft draft = statistics();
  ConvertOptions single = options(draft);
  single.resources.threads = 1;
  const auto expected = converted(single);

  ConvertOptions cramped = options(draft);  // with room for one factor only
  cramped.resources.threads = 6;
  cramped.resources.memory = 1 << 19;
  EXPECT_TRUE(converted(cramped) == expected);

  ConvertOptions ladder = options(draft);
  ladder.types = {"iq2_xs", "q8_0", "q4_k_s"};
  ladder.output = scratch_ / "{type}.gguf";
  EXPECT_TRUE(decoded(convert_model(ladder).files[2].path) == expected);

  ConvertOptions parts = options(draft);
  parts.split_max_tensors = 1;
  parts.part = {.index = 1, .count = 2};
  convert_model(parts);
  parts.part.index = 0;
  EXPECT_TRUE(converted(parts) == expected);
}

TEST_F(WithStatistics, OneChangedCorrelationRedoesTheSplitsThatRestOnIt) {
  for (const auto& [changed, redone] :
       {std::pair(query_ + ".correlations", 2), {experts_ + ".expert_correlations", 1}}) {
    GgufDraft draft = statistics();
    ConvertOptions split = options(draft);
    split.split_max_tensors = 1;
    convert_model(split);
    draft.tensors.at(changed).values.back() += 0.01F;
    std::filesystem::rename(scratch_.write("changed", draft.bytes()), split.quantize.imatrix.value());
    const ConvertReport again = convert_model(split);
    uint64_t kept = 0;
    for (const ConvertedFile& file : again.files)
      kept += (file.tensors[0].name == experts_) == (redone == 2) ? file.bytes : 0;
    EXPECT_EQ(again.totals.bytes_resumed, kept) << changed;
    EXPECT_TRUE(decoded(again.files[0].path) == converted(options(draft))) << changed;
  }
}

TEST_F(WithStatistics, FilesAddUpToTheStatisticsOfAllTheirText) {
  ConvertOptions both = options(statistics({kProse}));
  const auto prose_only = converted(both);
  both.quantize.more_imatrices = {scratch_.write("code.gguf", statistics({kCode}).bytes())};
  const auto whole = converted(options(statistics({kProse, kCode})));
  for (const auto& [name, summed] : converted(both)) {
    EXPECT_LT(loss(name, summed, kCode), 0.5 * loss(name, prose_only.at(name), kCode)) << name;
    for (const InputShare& share : {kProse, kCode}) {
      EXPECT_NEAR(loss(name, summed, share) / loss(name, whole.at(name), share), 1, 0.08) << name;
    }
  }

  both.quantize.no_feedback = true;
  ConvertOptions at_once = options(statistics({kProse, kCode}));
  at_once.quantize.no_feedback = true;
  EXPECT_TRUE(converted(both) == converted(at_once));

  both.quantize.more_imatrices = {both.quantize.imatrix.value()};
  EXPECT_THROW(convert_model(both), UsageError);
}

TEST_F(WithStatistics, PrunedLayersLeaveTheOthersTheirMoments) {
  ConvertOptions pruned = options(statistics());
  pruned.quantize.prune_layers = {0};
  EXPECT_TRUE(converted(pruned).at("blk.0.ffn_down_exps.weight") == converted(options(statistics())).at(experts_));
}

TEST_F(WithStatistics, BrokenMomentsAreRefusedWithTheirCause) {
  const std::string pooled = query_ + ".correlations";
  const std::pair<std::function<void(GgufDraft&)>, std::string> cases[] = {
      {[](GgufDraft& draft) { draft.metadata.set(std::string(quant::kStatisticsVersionKey), uint32_t{2}); },
       "version 2"},
      {[](GgufDraft& draft) { draft.metadata.set(std::string(quant::kSpanKey), uint32_t{100}); }, "a multiple of 256"},
      {[](GgufDraft& draft) { draft.metadata.set(std::string(quant::kSpanKey), uint32_t{512}); },
       "do not fit rows of 512"},
      {[](GgufDraft& draft) {
         draft.metadata.set(std::string(quant::kSharedInputsKey), std::vector<std::string>{"a"});
       },
       "does not name two entries"},
      {[&](GgufDraft& draft) { draft.tensors.at(pooled).type = TensorType::F32; }, "must be F16"},
      {[&](GgufDraft& draft) { draft.tensors.at(pooled).values[40000] = NAN; }, "no input can have"},
      {[&](GgufDraft& draft) { draft.tensors.at(pooled).values[7] = 3; }, "no input can have"},
  };
  const GgufDraft sound = statistics();
  for (const auto& [damage, cause] : cases) {
    GgufDraft draft = sound;
    damage(draft);
    const ConvertOptions broken = options(draft);
    EXPECT_THAT(error_of([&] { convert_model(broken); }),
                testing::AllOf(HasSubstr("statistics.gguf"), HasSubstr(cause)));
    EXPECT_FALSE(std::filesystem::exists(broken.output));
  }
}

TEST_F(WithStatistics, VerifyPassesEveryTypeUntilTwoExpertsAreSwapped) {
  const GgufDraft draft = statistics();
  const pipeline::Source source = pipeline::load_source(source_, {});
  for (const TypeLayout& layout : type_layouts()) {
    if (!quant::takes_feedback(layout.type)) continue;
    SCOPED_TRACE(layout.name);
    ConvertOptions typed = options(draft);
    typed.quantize.pure = false;
    typed.quantize.tensor_types = {{.rule = fmt::format("blk={}", layout.name)}};
    convert_model(typed);
    const auto failures = [&] {
      return verify::compare_with_source(io::read_gguf_splits(typed.output), source.model, {})
          .count(verify::Status::failed);
    };
    EXPECT_EQ(failures(), 0U);

    const io::GgufFile gguf = io::read_gguf(typed.output);
    ASSERT_EQ(gguf.tensors.back().type, layout.type);
    const io::ByteRange range = gguf.bytes_of(gguf.tensors.back());
    const io::File file(typed.output, O_RDWR);
    std::string experts = file.read_at(range.offset, range.size / 3 * 2);
    std::ranges::rotate(experts, experts.begin() + std::ssize(experts) / 2);
    file.write_at(range.offset, experts);
    EXPECT_EQ(failures(), 1U);
  }
}

TEST_F(WithStatistics, TheCacheSharesAFactorAndDropsOnlyIdleOnes) {
  pipeline::Request request = {source_, scratch_ / "out.gguf", {"q4_0"}};
  request.imatrix = {.path = scratch_.write("statistics.gguf", statistics().bytes())};
  const pipeline::Plan plan = pipeline::make_plan(request);
  ASSERT_EQ(pipeline::feedback_moments(plan, 0), pipeline::feedback_moments(plan, 1));  // key and query
  const quant::Moments& experts = *pipeline::feedback_moments(plan, 2);

  pipeline::FactorCache cache(2 * experts.factor_bytes());
  const auto held = cache.get(experts, 0);
  cache.get(experts, 1);
  cache.get(experts, 2);
  // What is still held needs no reading.
  std::filesystem::resize_file(request.imatrix->path, 0);
  EXPECT_EQ(cache.get(experts, 0), held);
  EXPECT_NO_THROW(cache.get(experts, 2));
  EXPECT_THROW(cache.get(experts, 1), Error);

  EXPECT_EQ(pipeline::feedback_memory(plan, {.memory = 1}).factors,
            pipeline::feedback_moments(plan, 0)->factor_bytes());
}

}  // namespace
}  // namespace togguf::test
