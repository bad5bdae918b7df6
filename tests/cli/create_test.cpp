#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/sha256.h"
#include "base/text.h"
#include "io/gguf/gguf.h"
#include "io/os/lock.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/scratch.h"
#include "tools/ollama/chat_format.h"
#include "tools/ollama/store.h"
#include "tools/ollama/support.h"

namespace togguf::test {
namespace {

class Create : public testing::Test {
 protected:
  Create() { write_gguf("model.gguf", {{"tokenizer.chat_template", "<|im_start|>"}, {"general.sampling.temp", 0.7F}}); }

  void write_gguf(const Path& name, const std::vector<Metadata::Entry>& keys) const {
    Metadata metadata;
    metadata.set("general.architecture", "llama");
    metadata.set("llama.block_count", 1U);
    for (const auto& [key, value] : keys) metadata.set(key, value);
    const io::GgufTensor tensors[] = {{"blk.0.attn_q.weight", {32, 32}, TensorType::F32, 0},
                                      {"blk.0.ffn_up.weight", {32, 32}, TensorType::F32, 4096}};
    scratch_.write(name, io::encode_gguf_header(metadata, tensors) + std::string(8192, '='));
  }

  Outcome create(const std::string& name, std::string_view modelfile, std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {"create", name, "-f", scratch_.write("Modelfile", modelfile), "--store", store_.root(),
                                 "--ollama-version", release_});
    return run_togguf(flags);
  }

  // The bytes of each layer of that kind, checked against its digest.
  std::vector<std::string> layers(std::string_view name, std::string_view kind) const {
    tools::OllamaManifest manifest = store_.find(*tools::OllamaName::parse(name)).value();
    manifest.layers.push_back(manifest.config);
    std::vector<std::string> found;
    for (const tools::OllamaLayer& layer : manifest.layers) {
      if (layer.kind != kind) continue;
      found.push_back(contents(store_.path_of(layer)));
      EXPECT_EQ(sha256(found.back()), layer.sha256);
    }
    return found;
  }
  std::string layer(std::string_view name, std::string_view kind) const { return join(layers(name, kind), "+"); }
  Metadata stored_keys(std::string_view name) const {
    return io::read_gguf(scratch_.write("stored.gguf", layer(name, "model"))).metadata;
  }

  std::string release_ = "0.24";  // always named, so that no Ollama of the machine is asked
  Scratch scratch_;
  tools::OllamaStore store_{scratch_ / "store"};
};

TEST_F(Create, StoresWhatConvertWritesAndEveryDirective) {
  write_gguf("eyes.gguf", {{"general.architecture", "clip"}});
  write_gguf("lora.gguf", {{"general.type", "adapter"}});
  const Outcome outcome = create("m", R"(FROM model.gguf
      FROM eyes.gguf
      ADAPTER lora.gguf
      DRAFT model.gguf
      TEMPLATE {{ .Prompt }}
      SYSTEM Be "brief"
      LICENSE a
      LICENSE b
      PARAMETER num_ctx 64
      PARAMETER stop "\"
      MESSAGE user "hi"
      PARSER passthrough
      REQUIRES 0.14.0)",
                                 {"--quantize", "Q8_0"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  run_togguf({"convert", scratch_ / "model.gguf", "-o", scratch_ / "q.gguf", "--type", "q8_0"});
  EXPECT_TRUE(layer("m", "model") == contents(scratch_ / "q.gguf"));
  for (const char* kind : {"projector", "adapter", "draft"})
    EXPECT_THAT(layer("m", kind), testing::EndsWith("====")) << kind;
  EXPECT_EQ(layer("m", "template"), "{{ .Prompt }}");
  EXPECT_EQ(layer("m", "system"), R"(Be "brief")");
  EXPECT_EQ(layer("m", "license"), "a+b");
  EXPECT_EQ(layer("m", "params"), R"({"num_ctx":64,"stop":["\\"],"temperature":0.7})");
  EXPECT_EQ(layer("m", "messages"), R"([{"content":"hi","role":"user"}])");
  const Json config = Json::parse(layer("m", "config"), "config");
  for (const auto& [key, value] :
       {std::pair{"file_type", "Q8_0"}, {"model_family", "llama"}, {"parser", "passthrough"}, {"requires", "0.14.0"}}) {
    EXPECT_EQ(config.get<std::string>(key), value);
  }
  EXPECT_FALSE(std::filesystem::exists(store_.work_folder(*tools::OllamaName::parse("m"))));
}

TEST_F(Create, JoinsSplitsHoweverTheyAreNamed) {
  std::filesystem::create_directory(scratch_ / "splits");
  run_togguf({"convert", scratch_ / "model.gguf", "-o", scratch_ / "splits/m.gguf", "--split-max-tensors", "1"});
  write_gguf("splits/imatrix.gguf", {{"general.type", "imatrix"}});
  scratch_.write("splits/._imatrix.gguf", "from macOS");
  ASSERT_EQ(create("whole", "FROM model.gguf").status, 0);
  for (const char* modelfile : {"FROM splits", "FROM splits/m-00002-of-00002.gguf",
                                "FROM splits/m-00001-of-00002.gguf\nFROM ./splits/m-00002-of-00002.gguf"}) {
    ASSERT_EQ(create("joined", modelfile).status, 0) << modelfile;
    EXPECT_TRUE(layer("joined", "model") == layer("whole", "model")) << modelfile;
  }
}

TEST_F(Create, SuppliesAKnownChatFormatAndOtherwiseWarns) {
  ASSERT_EQ(create("m", "FROM model.gguf").status, 0);
  EXPECT_THAT(layer("m", "template"), testing::HasSubstr("<|im_start|>user\n{{ .Content }}<|im_end|>"));
  EXPECT_THAT(layer("m", "params"), testing::HasSubstr(R"("stop":["<|im_end|>")"));

  write_gguf("model.gguf", {{"tokenizer.chat_template", "<|turn>"}, {"tokenizer.ggml.add_bos_token", true}});
  ASSERT_EQ(create("m", "FROM model.gguf").status, 0);
  EXPECT_THAT(layer("m", "config"), testing::HasSubstr(R"("renderer":"gemma4")"));
  EXPECT_EQ(stored_keys("m").number("tokenizer.ggml.add_bos_token"), 0);

  write_gguf("model.gguf", {{"tokenizer.chat_template", "### Human:"}});
  EXPECT_THAT(create("m", "FROM model.gguf").err, testing::HasSubstr("does not know this model's chat format"));
  EXPECT_EQ(layer("m", "template"), "");
}

TEST_F(Create, AModelOfTheStoreIsInheritedWithoutWritingItsWeights) {
  ASSERT_EQ(create("base", "FROM model.gguf\nSYSTEM old\nLICENSE a\nPARAMETER seed 1\nPARAMETER stop x").status, 0);
  const Outcome outcome = create("child", "FROM BASE\nSYSTEM new\nLICENSE b\nPARAMETER temperature 0", {"--json"});
  EXPECT_EQ(Json::parse(outcome.out, "").get<uint64_t>("bytes_written"), 0);
  EXPECT_EQ(layer("child", "system"), "new");
  EXPECT_EQ(layer("child", "license"), "a+b");
  EXPECT_EQ(layer("child", "params"), R"({"seed":1,"stop":["x"],"temperature":0.0})");
  EXPECT_EQ(layer("child", "template"), layer("base", "template"));

  ASSERT_EQ(create("small", "FROM child", {"-q", "q8_0"}).status, 0);
  EXPECT_LT(layer("small", "model").size(), layer("base", "model").size());
  EXPECT_EQ(layer("small", "system"), "new");
}

TEST_F(Create, TheTokenizerAddsABosUnlessTheRendererInUseWritesIt) {
  const auto adds_bos = [&](const std::string& name, const char* modelfile, const std::vector<std::string>& flags) {
    EXPECT_EQ(create(name, modelfile, flags).status, 0) << modelfile;
    return stored_keys(name).number("tokenizer.ggml.add_bos_token") == 1;
  };
  write_gguf("model.gguf", {{"tokenizer.chat_template", "<|turn>"}, {"tokenizer.ggml.add_bos_token", true}});
  EXPECT_TRUE(adds_bos("m", "FROM model.gguf", {"--chat-template", scratch_.write("chatml", "<|im_start|>")}));
  EXPECT_TRUE(adds_bos("templated", "FROM model.gguf\nTEMPLATE {{ .Prompt }}", {}));
  EXPECT_TRUE(adds_bos("m", "FROM templated", {"-q", "q8_0"}));
  EXPECT_FALSE(adds_bos("rendered", "FROM templated\nRENDERER gemma4", {}));
  EXPECT_THAT(create("m", "FROM rendered\nTEMPLATE {{ .Prompt }}").err, testing::HasSubstr("wrote the BOS"));
}

TEST_F(Create, LeavesOutAnInheritedProjectorWhenTold) {
  write_gguf("eyes.gguf", {{"general.architecture", "clip"}});
  ASSERT_EQ(create("base", "FROM model.gguf\nFROM eyes.gguf").status, 0);
  ASSERT_EQ(create("blind", "FROM base", {"--no-mmproj"}).status, 0);
  EXPECT_THAT(layers("blind", "projector"), testing::IsEmpty());
}

TEST_F(Create, FitsASizeAsConvertDoes) {
  const Outcome outcome = create("m", "FROM model.gguf", {"--fit", "69K", "--json"});
  EXPECT_EQ(Json::parse(outcome.out, outcome.err).get<uint64_t>("bytes_written"), layer("m", "model").size());
  run_togguf({"convert", scratch_ / "model.gguf", "-o", scratch_ / "fit.gguf", "--fit", "69K"});
  EXPECT_TRUE(layer("m", "model") == contents(scratch_ / "fit.gguf"));
}

TEST_F(Create, ARunThatStopsBeforeTheManifestKeepsItsWeightsForTheSameCommandOnly) {
  const auto resumed_after_a_stop = [&](const std::string& type) {
    std::filesystem::remove_all(store_.root());
    const Path obstacle = scratch_.write("store/manifests", "");
    EXPECT_EQ(create("m", "FROM model.gguf", {"-q", "f16"}).status, 1);
    std::filesystem::remove(obstacle);
    return Json::parse(create("m", "FROM model.gguf", {"-q", type, "--json"}).out, "").get<uint64_t>("bytes_resumed");
  };
  const uint64_t resumed = resumed_after_a_stop("f16");
  EXPECT_EQ(resumed, layer("m", "model").size());
  EXPECT_EQ(resumed_after_a_stop("bf16"), 0);
  EXPECT_EQ(stored_keys("m").number("general.file_type"), 32);
}

TEST_F(Create, WhatItMakesHasTheOwnerAndThePermissionsOfTheStore) {
  const uid_t owner = geteuid() == 0 ? 65534 : geteuid();
  const gid_t group = geteuid() == 0 ? 65533 : getegid();
  std::filesystem::create_directory(store_.root());
  ASSERT_EQ(chown(store_.root().c_str(), owner, group), 0);
  ASSERT_EQ(chmod(store_.root().c_str(), 0775), 0);
  const mode_t mask = umask(077);
  EXPECT_EQ(create("someone/m", "FROM model.gguf\nSYSTEM brief").status, 0);
  umask(mask);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(store_.root())) {
    struct stat status = {};
    ASSERT_EQ(stat(entry.path().c_str(), &status), 0);
    EXPECT_EQ(std::tuple(status.st_uid, status.st_gid, status.st_mode & 0777),
              std::tuple(owner, group, entry.is_directory() ? 0775U : 0664U))
        << entry;
  }
}

TEST_F(Create, ARefusalLeavesTheOlderModel) {
  ASSERT_EQ(create("m", "FROM model.gguf\nSYSTEM old").status, 0);
  write_gguf("other.gguf", {});
  write_gguf("imatrix.gguf", {{"general.type", "imatrix"}});
  const std::pair<const char*, const char*> cases[] = {
      {"FROM imatrix.gguf", "not a model"},
      {"FROM llama3:8b", "nothing is downloaded"},
      {"FROM model.gguf\nFROM other.gguf", "FROM gives 2 models"},
      {"FROM model.gguf\nADAPTER other.gguf", "is no LoRA adapter"},
  };
  for (const auto& [modelfile, cause] : cases) {
    const Outcome outcome = create("m", modelfile);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  }
  EXPECT_EQ(create("../m", "FROM model.gguf").status, 2);
  const Path work_folder = store_.work_folder(*tools::OllamaName::parse("m"));
  std::filesystem::create_directory(work_folder);
  const io::Lock another_run(work_folder / "create");
  EXPECT_EQ(create("m", "FROM other.gguf").status, 1);
  EXPECT_EQ(layer("m", "system"), "old");
}

TEST_F(Create, WarnsForWhatOllamaGetsWrongAndForNothingElse) {
  write_gguf("eyes.gguf", {{"general.architecture", "clip"}});
  const struct {
    std::string family, more, warning;
  } cases[] = {
      {"llama", "ADAPTER lora.gguf", ""},
      {"qwen3", "", ""},
      {"qwen3", "ADAPTER lora.gguf", "does not load an ADAPTER"},
      {"qwen3vl", "", "does not run this family"},
      {"gemma4", "FROM eyes.gguf", "with a projector"},
  };
  for (const auto& each : cases) {
    write_gguf("model.gguf", {{"general.architecture", each.family}, {"tokenizer.chat_template", "<|im_start|>"}});
    write_gguf("lora.gguf", {{"general.architecture", each.family}, {"general.type", "adapter"}});
    const Outcome outcome = create("m", "FROM model.gguf\n" + each.more);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.err.find(": Ollama 0.24") == std::string::npos, each.warning.empty()) << outcome.err;
    EXPECT_THAT(outcome.err, testing::HasSubstr(each.warning));
  }
}

TEST_F(Create, NeedsNoModelfile) {
  const auto from = [&](const std::string& source, std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(),
                 {"create", "direct", "--from", source, "--store", store_.root(), "--ollama-version=0.24"});
    return run_togguf(flags);
  };
  ASSERT_EQ(create("m", "FROM model.gguf").status, 0);
  for (const std::string& source : {(scratch_ / "model.gguf").string(), std::string("m")}) {
    ASSERT_EQ(from(source).status, 0);
    for (const char* kind : {"model", "template", "params"})
      EXPECT_TRUE(layer("direct", kind) == layer("m", kind)) << kind;
  }
  EXPECT_THAT(from("absent").err, testing::StartsWith("togguf: absent is neither"));
  EXPECT_EQ(from("").status, 2);
  EXPECT_EQ(from("m", {"-f", "Modelfile"}).status, 2);
}

TEST_F(Create, FromRelease030TheGgufsOwnTemplateServes) {
  release_ = "0.30";
  write_gguf("model.gguf", {{"tokenizer.chat_template", "<|turn>{{ tools }}"},
                            {"tokenizer.ggml.add_bos_token", true},
                            {"general.sampling.temp", 0.7F}});
  const Outcome outcome = create("m", "FROM model.gguf\nPARAMETER draft_num_predict 3", {"--json"});
  EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("warning")));
  EXPECT_EQ(Json::parse(outcome.out, "").get<std::string>("ollama_version"), "0.30.0");
  EXPECT_THAT(layers("m", "template"), testing::IsEmpty());
  EXPECT_THAT(layer("m", "config"), testing::Not(testing::HasSubstr("renderer")));
  EXPECT_EQ(layer("m", "params"), R"({"draft_num_predict":3,"temperature":0.7})");
  run_togguf({"convert", scratch_ / "model.gguf", "-o", scratch_ / "plain.gguf"});
  EXPECT_TRUE(layer("m", "model") == contents(scratch_ / "plain.gguf"));

  // A parser turns the Jinja template off.
  ASSERT_EQ(create("m", "FROM model.gguf\nPARSER gemma4").status, 0);
  EXPECT_THAT(layer("m", "config"), testing::HasSubstr(R"("renderer":"gemma4")"));
  EXPECT_EQ(stored_keys("m").number("tokenizer.ggml.add_bos_token"), 1);
}

TEST_F(Create, AModelForRelease024LosesItsOldKeysWhenItIsMadeAgain) {
  const char* const old_key = "gemma3.rope.local.freq_base";
  write_gguf("model.gguf", {{"general.architecture", "gemma3"}, {"gemma3.rope.freq_base_swa", 500.0F}});
  ASSERT_EQ(create("m", "FROM model.gguf").status, 0);
  EXPECT_TRUE(stored_keys("m").has(old_key));
  release_ = "newest";
  ASSERT_EQ(create("m", "FROM m").status, 0);
  EXPECT_FALSE(stored_keys("m").has(old_key));

  // Ollama's own files have only that name, and need the repair.
  write_gguf("model.gguf", {{"general.architecture", "gemma3"}, {old_key, 500.0F}});
  ASSERT_EQ(create("m", "FROM model.gguf").status, 0);
  EXPECT_TRUE(stored_keys("m").has(old_key));
}

TEST_F(Create, KeepsTheDefaultSystemPromptUnlessTheModelfileHasOne) {
  write_gguf("model.gguf", {{"tokenizer.chat_template", "<|im_start|>system\nBe brief.<|im_end|>"}});
  for (const auto& [more, system] :
       {std::pair{"", "Be brief."}, {"SYSTEM mine", "mine"}, {"MESSAGE system mine", ""}}) {
    ASSERT_EQ(create("m", std::string("FROM model.gguf\n") + more).status, 0);
    EXPECT_EQ(layer("m", "system"), system);
  }
}

TEST_F(Create, WarnsOfWhatTheReleaseLacks) {
  const struct {
    std::string release, jinja, more, code;
  } cases[] = {
      {"0.24", "<|start_header_id|>{% if tools %}{% endif %}", "", "ollama-tools-lost"},
      {"0.24", "<|im_start|><tools><tool_call>{{ tools }}", "", ""},
      {"0.24", "<|im_start|>{{ 'You are ' + name }}", "", "ollama-system-prompt-lost"},
      {"0.24", "<|im_start|>{{ 'You are ' + name }}", "SYSTEM mine", ""},
      {"0.24", "<|im_start|>", "PARAMETER draft_num_predict 2", "ollama-ignores-draft"},
      {"0.30", "<|start_header_id|>{{ tools }}{{ 'You are ' + name }}", "DRAFT model.gguf", ""},
      {"0.30", "{{ tools }}", "TEMPLATE {{ .Prompt }}", "ollama-prefers-jinja"},
      {"0.30", "{{ tools }}", "TEMPLATE {{ .Tools }}", ""},
      {"0.32.11", "x", "RENDERER qwen3.8", "ollama-unknown-name"},
      {"0.32.12", "x", "RENDERER qwen3.8\nPARSER qwen3.5", ""},
      {"newest", "x", "RENDERER qwen3.8\nPARSER qwen3.8", "ollama-unknown-name"},
      {"newest", "x", "PARAMETER typical_p 0.9", "ollama-retiring-parameter"},
  };
  for (const auto& each : cases) {
    release_ = each.release;
    write_gguf("model.gguf", {{"tokenizer.chat_template", each.jinja}});
    const Outcome outcome = create("m", "FROM model.gguf\n" + each.more, {"--json"});
    EXPECT_EQ(join(Json::parse(outcome.out, outcome.err).get<std::vector<std::string>>("notice_codes")), each.code)
        << each.release << each.jinja << each.more;
  }
}

TEST(OllamaKeys, AreRespelledWhereItWouldMisreadThem) {
  const struct {
    std::string family;
    Metadata::Entry given, expected;
  } cases[] = {
      {"deepseek2", {"tokenizer.ggml.pre", "deepseek-v3"}, {"tokenizer.ggml.pre", "hunyuan-dense"}},
      {"qwen3moe", {"tokenizer.ggml.pre", "qwen2"}, {"tokenizer.ggml.add_bos_token", false}},
      {"gemma4",
       {"gemma4.attention.head_count_kv", std::vector{2U, 1U}},
       {"gemma4.attention.head_count_kv", std::vector{2, 1}}},
      {"mistral3", {"mistral3.rope.scaling.yarn_log_multiplier", 1.0F}, {"mistral3.rope.scaling.mscale_all_dim", 1.0F}},
  };
  for (const auto& each : cases) {
    families::Model model;
    Notices notices;
    model.metadata.set("general.architecture", each.family);
    model.metadata.set(each.given.first, each.given.second);
    tools::adapt_to_ollama(model, {{0, 24, 0}}, notices);
    const Value* value = model.metadata.find(each.expected.first);
    EXPECT_TRUE(value != nullptr && *value == each.expected.second) << each.family;

    model.metadata = {};
    model.metadata.set("general.architecture", each.family);
    model.metadata.set(each.given.first, each.given.second);
    tools::adapt_to_ollama(model, {}, notices);
    EXPECT_TRUE(model.metadata.entries().size() == 2 && *model.metadata.find(each.given.first) == each.given.second)
        << each.family << " is changed for the newest";
  }
}

TEST(ChatFormat, WritesTheBosThatTheTokenizerLeavesOutAsPlainText) {
  Metadata metadata;
  metadata.set("tokenizer.chat_template", "{{ bos_token }}<|start_header_id|>");
  metadata.set("tokenizer.ggml.tokens", std::vector<std::string>{"{{ .System }}"});
  metadata.set("tokenizer.ggml.bos_token_id", 0U);
  metadata.set("tokenizer.ggml.add_bos_token", true);
  const std::string without = tools::recognize_chat_format(metadata)->go_template;
  metadata.set("tokenizer.ggml.add_bos_token", false);
  EXPECT_EQ(tools::recognize_chat_format(metadata)->go_template, R"({{ "{" }}{{ "{" }} .System }})" + without);
}

}  // namespace
}  // namespace togguf::test
