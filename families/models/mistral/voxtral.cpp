#include "families/blocks/attention.h"
#include "families/blocks/audio_tower.h"
#include "families/blocks/rope.h"
#include "families/registry.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// The releases leave the format of chats to a program, and llama.cpp would fall back on ChatML.
void add_voxtral_template(const Checkpoint& source, Model& model) {
  const Path& folder = source.folder();
  if (io::is_present(folder / "chat_template.jinja")) return;
  for (const char* file : {"tokenizer_config.json", "chat_template.json", "processor_config.json"}) {
    if (io::load_json_if_present(folder / file).find("chat_template")) return;
  }
  model.metadata.set("tokenizer.chat_template",
                     "{{ bos_token }}{% for message in messages %}"
                     "{% if message.role == 'system' %}[SYSTEM_PROMPT]{{ message.content }}[/SYSTEM_PROMPT]"
                     "{% elif message.role == 'user' %}[INST]{{ message.content }}[/INST]"
                     "{% else %}{{ message.content }}{{ eos_token }}{% endif %}{% endfor %}");
  source.notice("no-chat-template",
                "the checkpoint has no chat template, so the file gets one for plain turns, which cannot offer tools");
}

}  // namespace

void voxtral(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 131072, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 30,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "rope_theta": 100000000})";
  const DecoderBuilder decoder(source, model, "llama", {.defaults = kDefaults});
  decoder.config().require_text("model_type", {"llama"});
  const bool bias = decoder.config().flag("attention_bias");
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);
  add_voxtral_template(source, model);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true, .qkv_bias = bias, .output_bias = bias});
    add_feed_forward(layer, {.bias = decoder.config().flag("mlp_bias")});
  }
}

// Whisper's encoder, and two layers over as many of its frames as make up its feed-forward width.
void voxtral_tower(const TowerJob& job) {
  const AudioBuilder tower(job, "voxtral", "audio_tower", R"({
      "hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32, "num_attention_heads": 20,
      "num_mel_bins": 128})");
  Config(job.source.config()).require_text("projector_hidden_act", {"gelu"});
  const AudioSizes sizes = add_whisper(tower);
  if (sizes.feed_forward != 4 * sizes.hidden) {
    throw tower.config().unsupported("intermediate_size", "is only known to join 4 frames of hidden_size");
  }
  // llama.cpp rounds its 750 frames up to whole tokens with a bit mask, and aborts unless that comes to 187.
  const uint64_t mask = sizes.feed_forward - 1;
  if (((750 * sizes.hidden + mask) & ~mask) / sizes.feed_forward != 187) {
    throw tower.config().unsupported("hidden_size", "miscounts this tower's tokens at that width, and aborts");
  }
  tower.set_count("projector.stack_factor", 4);
  tower.notice("runtime-differs",
               "llama.cpp averages each two frames of Voxtral's audio, which the source model does not, so the model "
               "hears half as many tokens and may transcribe worse; no projector file can prevent that");
  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  projector.copy_weight("mm.a.mlp.1", "linear_1", {tower.text_hidden, sizes.feed_forward});
  projector.copy_weight("mm.a.mlp.2", "linear_2", {tower.text_hidden, tower.text_hidden});
}

const Registration kVoxtral = {
    Family{.name = "Voxtral",
           .kind = FamilyKind::audio,
           .classes = {"VoxtralForConditionalGeneration"},
           .model_types = {"voxtral"},
           .architectures = {"llama"},
           .convert = voxtral,
           .towers = Towers{.audio = voxtral_tower, .audio_modules = {"multi_modal_projector"}}},
};

}  // namespace togguf::families
