#include <gmock/gmock.h>

#include "base/json.h"
#include "io/gguf/gguf.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/scratch.h"
#include "tests/support/tokenizer_files.h"
#include "tests/support/weights.h"

namespace togguf::cli {
namespace {

using test::run_togguf;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Json inspected(const Path& path) {
  const test::Outcome outcome = run_togguf({"inspect", path, "--json"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out, path);
}

Path write_inspected_gguf(const test::Scratch& scratch) {
  Metadata metadata;
  metadata.set("general.architecture", "llama");
  metadata.set("general.name", "\x1B[2Jname\xFF");
  metadata.set("general.file_type", uint32_t{7});
  metadata.set("wide", UINT64_MAX);
  metadata.set("tenth", 0.1F);
  metadata.set("tokenizer.ggml.tokens", std::vector<std::string>(300, "t"));
  metadata.set("tokenizer.ggml.eos_token_id", uint32_t{299});
  metadata.set("tokenizer.ggml.bos_token_id", uint32_t{300});
  metadata.set("tokenizer.ggml.eot_token_id", 299.9F);
  metadata.set(io::kPaddingKey, std::string(100, ' '));
  const std::vector<io::GgufTensor> tensors = {{"blk.0.ffn_up_exps.weight", {2, 4, 32}, TensorType::Q4_0, 0},
                                               {"blk.0.attn_output.weight", {4, 32}, TensorType::Q8_0, 160},
                                               {"blk.0.ffn_gate_inp.weight", {2, 32}, TensorType::F32, 320}};
  return scratch.write("m.gguf", io::encode_gguf_header(metadata, tensors) + std::string(576, '\0'));
}

TEST(Inspect, AGgufsBitsAreCountedByRoleAndItsTextStaysText) {
  const test::Scratch scratch;
  const Path file = write_inspected_gguf(scratch);
  const Json json = inspected(file);
  EXPECT_EQ(json.get<uint64_t>("parameters"), 448);
  EXPECT_EQ(json.get<std::string>("file_type"), "Q8_0");
  for (const auto& [role, bits] : {std::pair{"experts", 4.5}, {"attention", 8.5}, {"routers", 32}}) {
    EXPECT_EQ(json.at("roles").at(role).get<double>("bits_per_weight"), bits);
  }
  EXPECT_EQ(json.at("tokenizer").at("special_tokens").dump(),
            R"({"eos":{"id":299,"text":"t"},"eot":{"id":299,"text":"t"}})");
  EXPECT_EQ(json.at("metadata").get<uint64_t>("wide"), UINT64_MAX);
  EXPECT_EQ(json.at("metadata").get<double>("tenth"), 0.1);
  EXPECT_THAT(run_togguf({"inspect", file}).out,
              AllOf(HasSubstr("300 items"), HasSubstr("[2, 4, 32]"), HasSubstr("[2Jname"), Not(HasSubstr("\x1B"))));
}

TEST(Inspect, ACheckpointOfAnUnknownFamilyIsDescribedWithItsWeightsUnpacked) {
  const test::Scratch scratch;
  scratch.write("config.json", R"({"architectures": ["Wombat"], "quantization_config": {"quant_method": "mxfp4"}})");
  test::write_tokenizer(scratch.path(), 260);
  const std::string experts = "model.layers.0.mlp.experts.down_proj";
  test::write_safetensors(
      scratch / "model.safetensors",
      {test::raw_weight(experts + "_blocks", io::Dtype::U8, {2, 4, 1, 16}, std::vector<uint8_t>(128)),
       test::raw_weight(experts + "_scales", io::Dtype::U8, {2, 4, 1}, std::vector<uint8_t>(8))});
  const Json json = inspected(scratch.path());
  EXPECT_EQ(json.get<std::string>("architecture"), "Wombat");
  EXPECT_EQ(json.get<uint64_t>("parameters"), 256);
  EXPECT_EQ(json.at("roles").at("experts").get<double>("bits_per_weight"), 4.25);
  EXPECT_EQ(json.at("tokenizer").get<uint32_t>("tokens"), 260);
  EXPECT_THAT(json.at("warnings").dump(), HasSubstr("convert would stop"));
}

TEST(Edit, ATemplateIsChangedInPlaceAndABadValueChangesNothing) {
  const test::Scratch scratch;
  const Path file = write_inspected_gguf(scratch);
  const std::string before = test::contents(file);
  EXPECT_EQ(run_togguf({"edit", file, "--set", "general.name=new", "--set", "llama.context_length=long"}).status, 2);
  EXPECT_EQ(test::contents(file), before);
  EXPECT_THAT(run_togguf({"edit", file, "--chat-template", scratch.write("t", "{{ x }}\n"), "--unset", "wide"}).out,
              HasSubstr("in place"));
  EXPECT_EQ(inspected(file).get<std::string>("chat_template"), "{{ x }}\n");
  EXPECT_FALSE(inspected(file).at("metadata").has("wide"));
}

TEST(Pack, AVocabularyTravelsWithTheFiles) {
  const test::Scratch scratch;
  scratch.write("in/graph.bin", "compiled");
  scratch.write("checkpoint/chat_template.jinja", "{{ x }}");
  test::write_tokenizer(scratch / "checkpoint", 260);
  ASSERT_EQ(
      run_togguf({"pack", scratch / "in", "-o", scratch / "c.gguf", "--vocabulary", scratch / "checkpoint"}).status, 0);
  const Json json = inspected(scratch / "c.gguf");
  EXPECT_TRUE(json.at("metadata").get<bool>("togguf.container"));
  EXPECT_EQ(json.at("tokenizer").get<uint32_t>("tokens"), 260);
  EXPECT_EQ(json.get<std::string>("chat_template"), "{{ x }}");
  ASSERT_EQ(run_togguf({"unpack", scratch / "c.gguf", "-o", scratch / "out"}).status, 0);
  EXPECT_EQ(test::contents(scratch / "out/graph.bin"), "compiled");
}

}  // namespace
}  // namespace togguf::cli
