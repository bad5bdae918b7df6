#include <cmath>

#include "families/blocks/sentence_modules.h"
#include "families/blocks/tied_head.h"
#include "families/models/t5/t5_stack.h"
#include "families/registry.h"

namespace togguf::families {

void t5(const Checkpoint& source, Model& model) {
  const Config config = t5_config(source);
  const ModuleBuilder top(source, model);
  const uint64_t hidden = config.count("d_model");
  declare_t5(top, config, "t5");
  if (config.get<uint32_t>("num_decoder_layers", 0) > config.count("num_layers")) {
    throw config.unsupported("num_decoder_layers", "cannot run a decoder that is deeper than its encoder");
  }
  top.set("decoder_start_token_id", config.get("decoder_start_token_id", config.get<uint32_t>("pad_token_id", 0)));

  const bool tied = config.get("tie_word_embeddings", true);
  const Checkpoint head = source.under("lm_head");
  const auto [input, output] =
      take_vocabulary(t5_embedding(source), head, {config.count("vocab_size"), hidden}, tied || head.empty());
  top.add("token_embd.weight", input);
  if (output) top.add("output.weight", *output);

  // The first T5 shrinks its states before the head. llama.cpp does not, so the last norm does.
  const bool scales =
      config.get<std::string_view>("model_type", "") != "mt5" && config.get("scale_decoder_outputs", tied);
  add_t5_stack(top, config, T5Stack::encoder);
  add_t5_stack(top, config, T5Stack::decoder, scales ? 1 / std::sqrt(static_cast<float>(hidden)) : 1);
}

void t5_encoder(const Checkpoint& source, Model& model) {
  const Config config = t5_config(source);
  const ModuleBuilder top(source, model);
  declare_t5(top, config, "t5encoder");
  top.add("token_embd.weight",
          t5_embedding(source).take("weight", {config.count("vocab_size"), config.count("d_model")}));
  add_t5_stack(top, config, T5Stack::encoder);
  for (const char* unused : {"decoder", "lm_head"}) source.under(unused).drop_all();
  add_embedding_output(source, model);
}

const Registration kT5 = {
    Family{.name = "T5, Flan-T5, mT5, UMT5",
           .classes = {"T5ForConditionalGeneration", "T5WithLMHeadModel", "MT5ForConditionalGeneration",
                       "UMT5ForConditionalGeneration"},
           .model_types = {"t5", "mt5", "umt5"},
           .architectures = {"t5"},
           .convert = t5},
    Family{.name = "T5's encoder",
           .kind = FamilyKind::embedding,
           .classes = {"T5EncoderModel", "MT5EncoderModel", "UMT5EncoderModel"},
           .architectures = {"t5encoder"},
           .convert = t5_encoder},
    Architecture{.name = "t5", .tensors = {.model = {"enc.output_norm", "dec.output_norm"}, .usual_blocks = false}},
    Architecture{
        .name = "t5encoder", .tensors = {.model = {"enc.output_norm"}, .usual_blocks = false}, .has_logits = false},
};

}  // namespace togguf::families
