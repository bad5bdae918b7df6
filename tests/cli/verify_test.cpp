#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <functional>
#include <map>
#include <random>

#include "base/json.h"
#include "base/text.h"
#include "io/gguf/gguf.h"
#include "quant/codec.h"
#include "tests/cli/mock_runtime.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/weights.h"
#include "verify/file/format_layer.h"

namespace togguf::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// A Mixtral of one layer and two experts.
struct ModelToVerify {
  Metadata keys;
  std::map<std::string, Shape> shapes = {{"token_embd", {2, 4}},           {"output_norm", {4}},
                                         {"blk.0.attn_norm", {4}},         {"blk.0.attn_q", {4, 4}},
                                         {"blk.0.attn_k", {4, 4}},         {"blk.0.attn_v", {4, 4}},
                                         {"blk.0.attn_output", {4, 4}},    {"blk.0.ffn_norm", {4}},
                                         {"blk.0.ffn_gate_inp", {2, 4}},   {"blk.0.ffn_gate_exps", {2, 8, 4}},
                                         {"blk.0.ffn_up_exps", {2, 8, 4}}, {"blk.0.ffn_down_exps", {2, 4, 8}}};
  std::function<void(std::vector<float>&)> change_experts = [](std::vector<float>& /*values*/) {};
  size_t gap = 0;

  ModelToVerify() {
    keys.set("general.architecture", "llama");
    for (const auto& [key, count] : std::map<std::string, uint32_t>{{"context_length", 64},
                                                                    {"embedding_length", 4},
                                                                    {"block_count", 1},
                                                                    {"feed_forward_length", 8},
                                                                    {"attention.head_count", 2},
                                                                    {"expert_count", 2},
                                                                    {"expert_used_count", 1}}) {
      keys.set("llama." + key, count);
    }
    keys.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
    keys.set("tokenizer.ggml.model", "llama");
    keys.set("tokenizer.ggml.tokens", std::vector<std::string>{"a", "<end>"});
    keys.set("tokenizer.ggml.token_type", std::vector<int32_t>{1, 3});
    keys.set("tokenizer.chat_template", "{{ messages }}");
  }

  std::string bytes() const {
    std::mt19937 random(1);
    std::vector<io::GgufTensor> tensors;
    std::string data(gap, '\0');
    for (const auto& [name, shape] : shapes) {
      std::vector<float> values(element_count(shape));
      for (float& value : values) value = std::normal_distribution<float>()(random);
      if (name.ends_with("up_exps")) change_experts(values);
      tensors.push_back({name + ".weight", shape, TensorType::F32, data.size()});
      data += test::weight(name, shape, values).bytes;
      data.resize(round_up(data.size(), 32));
    }
    return io::encode_gguf_header(keys, tensors) + data;
  }
};

class Verify : public testing::Test {
 protected:
  // The layers of the first file, in order: + passed, X failed, - skipped.
  std::string verdict(std::vector<std::string> words) {
    words.insert(words.begin(), {"verify", "--json"});
    const test::Outcome outcome = test::run_togguf(words);
    said_ = outcome.out;
    const Json layers = Json::parse(said_, outcome.err).at("files").elements().at(0).at("layers");
    std::string marks;
    for (const char* name : {"format", "graph", "dispatch", "cross-load", "serving", "source"}) {
      if (!layers.has(name)) continue;
      const auto status = layers.at(name).get<std::string>("status");
      marks += status == "passed" ? '+' : status == "failed" ? 'X' : '-';
    }
    EXPECT_EQ(outcome.status, said_.find("\"status\": \"failed\"") == std::string::npos ? 0 : 1);
    return marks;
  }

  Path runtime(const std::string& fault) { return test::write_mock_runtime(scratch_, fault); }

  test::Scratch scratch_;
  Path good_ = scratch_.write("good.gguf", ModelToVerify().bytes());
  std::string said_;
};

TEST_F(Verify, WithoutARuntimeOrTheRoomForOneOnlyTheFormatPasses) {
  EXPECT_EQ(verdict({good_, "--no-runtime"}), "+----");
  EXPECT_EQ(verdict({good_, "--runtime", runtime("none"), "--load-limit", "100"}), "+----");
  EXPECT_THAT(said_, HasSubstr("too large to load"));
  EXPECT_FALSE(exists(scratch_ / "none/started"));
  scratch_.write("in/a", "a");
  test::run_togguf({"pack", scratch_ / "in", "-o", scratch_ / "c.gguf"});
  EXPECT_EQ(verdict({scratch_ / "c.gguf", "--runtime", scratch_ / "none"}), "+----");
  EXPECT_THAT(said_, AllOf(HasSubstr("a valid container"), HasSubstr("a standard runtime cannot run")));
}

TEST_F(Verify, ADamagedFileFailsItsOwnLayerWithTheCause) {
  using M = ModelToVerify;
  const std::vector<std::tuple<std::function<void(M&)>, std::string, std::string>> cases = {
      {[](M& m) { m.gap = 32; }, "X----", "but ggml expects 0"},
      {[](M& m) { m.change_experts = [](auto& values) { values.back() = NAN; }; }, "X----", "in blk.0.ffn_up_exps"},
      {[](M& m) { m.keys.erase("llama.context_length"); }, "+X---", "llama.context_length is missing"},
      {[](M& m) { m.keys.set("llama.block_count", uint64_t{1}); }, "+X---", "should be u32"},
      {[](M& m) { m.keys.set("llama.block_count", uint32_t{2}); }, "+X---", "blk.1.attn_norm is missing"},
      {[](M& m) { m.keys.set("llama.expert_used_count", uint32_t{3}); }, "+X---", "3 of 2 experts"},
      {[](M& m) { m.keys.set("llama.attention.head_count_kv", uint32_t{1}); }, "+X---", "the keys imply [2, 4]"},
      {[](M& m) { m.keys.set("tokenizer.ggml.eos_token_id", uint32_t{2}); }, "+X---", "there are 2 tokens"},
      {[](M& m) { m.keys.set("tokenizer.ggml.tokens", std::vector<std::string>(2, "a")); }, "+X---", "appears twice"},
      {[](M& m) { m.shapes.erase("blk.0.ffn_gate_exps"); }, "+X---", "blk.0.ffn_gate_exps is missing"},
      {[](M& m) { m.shapes["blk.1.attn_norm"] = {4}; }, "+X---", "past block_count"},
      {[](M& m) { m.shapes["token_embd"] = {3, 4}; }, "+X---", "token_embd has shape [3, 4]"},
  };
  for (const auto& [damage, expected, cause] : cases) {
    M model;
    damage(model);
    EXPECT_EQ(verdict({scratch_.write("bad.gguf", model.bytes()), "--no-runtime"}), expected) << cause;
    EXPECT_THAT(said_, HasSubstr(cause));
  }
}

// The decoders know where each type keeps its scales, so the scan must agree with them.
TEST_F(Verify, TheScanFindsExactlyTheBlocksThatDecodeToNaN) {
  std::mt19937 random(1);
  for (const TypeLayout& layout : type_layouts()) {
    // ggml reads MXFP4's NaN as a number, but its own validation refuses it.
    if (!quant::has_codec(layout.type) || layout.type == TensorType::MXFP4) continue;
    std::vector<float> weights(layout.block_weights);
    std::vector<std::byte> blocks(2 * layout.block_bytes);  // the first stays zero
    int damaged = 0;
    for (int round = 0; round < 1000; ++round) {
      const std::span<std::byte> block = std::span(blocks).last(layout.block_bytes);
      for (std::byte& byte : block) byte = static_cast<std::byte>(random());
      quant::dequantize(layout.type, block.data(), weights.size(), weights.data());
      const bool finite = std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); });
      ASSERT_EQ(verify::has_non_finite(layout.type, blocks.data(), 2), !finite) << layout.name;
      damaged += finite ? 0 : 1;
    }
    // No NVFP4 block decodes to NaN.
    EXPECT_EQ(damaged > 0, layout.type != TensorType::NVFP4) << layout.name;
  }
}

TEST_F(Verify, ARuntimesFaultFailsItsOwnLayerAndTheRuntimeIsStopped) {
  setenv("LLAMA_ARG_HF_REPO", "must/not-reach-it", 1);
  const std::vector<std::tuple<std::string, std::string, std::string>> cases = {
      {"none", "+++-+", "prefill 200.0, decode 20.0"},
      {"load", "+X---", "exited with 1: llama_model_load: error loading model"},
      {"hang", "+X---", "within 1 s"},
      {"nan", "++X--", "NaN"},
      {"flat", "++X--", "equally likely"},
      {"device", "++X-+", "differ by 2.900"},
      {"template", "+++-X", "Unexpected token"},
      {"eos", "+++-X", "every prompt gets token 1 after it"},
      {"stop", "+++-X", "ends a turn with <end>"},
  };
  for (const auto& [fault, expected, cause] : cases) {
    EXPECT_EQ(verdict({good_, "--runtime", runtime(fault), "--timeout", fault == "hang" ? "1" : "60"}), expected)
        << fault;
    EXPECT_THAT(said_, HasSubstr(cause));
    if (!exists(scratch_ / fault / "started")) continue;  // on a busy machine, the limit may pass before it notes that
    for (const std::string& id : split(test::contents(scratch_ / fault / "started"), '\n')) {
      EXPECT_TRUE(id.empty() || kill(std::stoi(id), 0) != 0) << fault;
    }
  }
  unsetenv("LLAMA_ARG_HF_REPO");
}

TEST_F(Verify, TheMatrixSaysHowFarEachRuntimeGets) {
  const test::Outcome outcome =
      test::run_togguf({"verify", good_, "--runtime", runtime("none"), "--runtime", runtime("parse"), "--runtime",
                        runtime("load"), "--runtime", runtime("nan")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("graph       passed"), HasSubstr("cross-load  FAILED"),
                                 HasSubstr("runs            does not parse  only parses     only loads")));
}

TEST_F(Verify, SplitsOfTwoRunsFailTheFormatAndAGlobOfSplitsIsOneModel) {
  const auto split_as = [&](const char* name, const char* type) {
    test::run_togguf({"convert", good_, "-o", scratch_ / name, "--type", type, "--split-max-tensors", "6"});
  };
  split_as("a.gguf", "f32");
  split_as("b.gguf", "f16");
  const Path second = scratch_ / "a-00002-of-00002.gguf";
  EXPECT_EQ(verdict({second, scratch_ / "a-00001-of-00002.gguf", "--no-runtime"}), "+----");
  EXPECT_EQ(Json::parse(said_, "").at("files").size(), 1);
  rename(scratch_ / "b-00002-of-00002.gguf", second);
  EXPECT_EQ(verdict({second, "--no-runtime"}), "X----");
  EXPECT_THAT(said_, HasSubstr("another run"));
}

TEST_F(Verify, SwappedExpertsFailOnlyAgainstTheSourceAndThePageShowsThem) {
  EXPECT_EQ(verdict({good_, "--no-runtime", "--source", good_}), "+----+");
  ModelToVerify model;
  model.change_experts = [](std::vector<float>& values) { std::ranges::rotate(values, values.begin() + 32); };
  const Path swapped = scratch_.write("<script>.gguf", model.bytes());
  EXPECT_EQ(verdict({swapped, "--runtime", runtime("none"), "--source", good_, "--report", scratch_ / "r.html"}),
            "+++-+X");
  EXPECT_THAT(test::contents(scratch_ / "r.html"),
              AllOf(HasSubstr("#e0261c\"><title>blk.0.ffn_up_exps.weight, expert 1"), HasSubstr("&lt;script&gt;"),
                    Not(HasSubstr("<script"))));

  model.change_experts = [](std::vector<float>& values) { values[3] = INFINITY; };
  EXPECT_EQ(verdict({scratch_.write("bad.gguf", model.bytes()), "--no-runtime", "--source", good_}), "X----X");
}

TEST_F(Verify, APrunedModelMatchesItsSourceOnceTheLayersAreNamed) {
  const Path checkpoint = scratch_ / "checkpoint";
  const Path pruned = scratch_ / "pruned.gguf";
  test::run_togguf({"synth", checkpoint, "--shape", "tiny", "--experts", "2", "--seed", "0"});
  test::run_togguf({"convert", checkpoint, "-o", pruned, "--prune-layers", "0"});
  EXPECT_EQ(verdict({pruned, "--no-runtime", "--source", checkpoint}), "+----X");
  EXPECT_EQ(verdict({pruned, "--no-runtime", "--source", checkpoint, "--prune-layers", "0"}), "+----+");
  EXPECT_GT(Json::parse(said_, "").get<uint64_t>("bytes_read"), file_size(pruned));
}

TEST_F(Verify, TheReportReplacesNothingButAnEarlierReport) {
  const Path checkpoint = scratch_ / "checkpoint";
  const Path file = scratch_ / "m.gguf";
  test::run_togguf({"synth", checkpoint, "--shape", "tiny", "--experts", "2"});
  test::run_togguf({"convert", checkpoint, "-o", file});
  const auto report_to = [&](const Path& page) {
    return test::run_togguf({"verify", file, "--no-runtime", "--source", checkpoint, "--report", page});
  };
  for (const Path& page : {checkpoint / "config.json", checkpoint, file, scratch_ / "no/r.html"}) {
    const test::Outcome outcome = report_to(page);
    EXPECT_THAT(outcome.err, HasSubstr(page));
    EXPECT_EQ(outcome.out, "");
  }
  ASSERT_EQ(report_to(checkpoint / "r.html").status, 0);
  create_symlink(checkpoint / "r.html", scratch_ / "link");
  EXPECT_EQ(report_to(scratch_ / "link").status, 0);
  EXPECT_TRUE(is_symlink(scratch_ / "link"));
}

}  // namespace
}  // namespace togguf::cli
