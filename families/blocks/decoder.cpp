#include "families/blocks/decoder.h"

#include "families/blocks/activation.h"
#include "families/blocks/sentence_modules.h"
#include "families/blocks/tied_head.h"

namespace togguf::families {
namespace {

View offset_norm(View weight, float offset) { return offset == 0 ? std::move(weight) : weight.plus(offset); }

Sizes read_sizes(const Config& config, bool attends) {
  Sizes sizes;
  sizes.hidden = config.count("hidden_size");
  if (!attends) return {.hidden = sizes.hidden, .vocabulary = config.count("vocab_size")};
  sizes.heads = config.count("num_attention_heads");
  const std::optional<Json> kv_heads = config.find({"num_key_value_heads", "num_attention_groups"});
  sizes.kv_heads = kv_heads ? as_count(*kv_heads) : sizes.heads;
  // With latent attention, transformers keeps the width of the rotary part here, which may be 0.
  const bool has_head =
      config.has("head_dim") && !(config.has("kv_lora_rank") && config.get<uint32_t>("head_dim") == 0);
  sizes.head = has_head ? config.count("head_dim") : sizes.hidden / sizes.heads;
  sizes.vocabulary = config.count("vocab_size");
  if (const auto width = config.find("intermediate_size"); width && !width->is_array()) {
    sizes.feed_forward = as_count(*width);
  }
  if (sizes.head == 0) throw config.at("num_attention_heads").error("is more than hidden_size");
  if (kv_heads && sizes.heads % sizes.kv_heads != 0) throw kv_heads->error("does not divide num_attention_heads");
  return sizes;
}

void require_activation(const DecoderBuilder& decoder, Activation activation) {
  const Config& config = decoder.config();
  if (activation == Activation::silu) config.require_text("hidden_act", {"silu", "swish"});
  if (activation == Activation::squared_relu) config.require_text("hidden_act", {"relu2"});
  if (activation == Activation::gelu) require_gelu(decoder, config, "hidden_act");
  if (activation != Activation::tanh_gelu) return;
  if (config.has("hidden_activation")) return require_gelu(decoder, config, "hidden_activation");
  // Gemma 1 was published with "gelu" here, meaning the tanh form.
  if (config.get<std::string_view>("hidden_act", "gelu") != "gelu") require_gelu(decoder, config, "hidden_act");
}

}  // namespace

void LayerBuilder::add_norm(std::string_view name, std::string_view source_name) const {
  add_norm(name, source_name, {sizes.hidden});
}

void LayerBuilder::add_norm(std::string_view name, std::string_view source_name, const Shape& shape) const {
  add(fmt::format("{}.weight", name), take_norm(source_name, shape));
  if (norm_bias) add(fmt::format("{}.bias", name), under(source_name).take("bias", shape));
}

View LayerBuilder::take_norm(std::string_view source_name, const Shape& shape) const {
  return offset_norm(under(source_name).take("weight", shape), norm_offset);
}

DecoderBuilder::DecoderBuilder(const Checkpoint& source, Model& model, std::string_view architecture,
                               const DecoderOptions& options)
    : ModuleBuilder(options.body.empty() ? source.language_model() : source.under_any({options.body, ""}), model),
      whole_(source),
      config_(source.text_config(), options.defaults, options.aliases),
      layer_count_(options.layer_count ? *options.layer_count : config_.count_up_to({"num_hidden_layers"}, kMaxLayers)),
      norm_offset_(options.norm_offset),
      norm_bias_(options.norm == Norm::biased_layer) {
  sizes = read_sizes(config_, options.attends);
  require_activation(*this, options.activation);

  model.metadata.set("general.architecture", architecture);
  set("block_count", layer_count_);
  set("context_length", config_.count("max_position_embeddings"));
  set_count("embedding_length", sizes.hidden);
  set_count("vocab_size", sizes.vocabulary);
  if (sizes.feed_forward != 0 || !options.attends) set_count("feed_forward_length", sizes.feed_forward);
  set_count("attention.head_count", sizes.heads);
  if (options.attends) {
    set_count("attention.head_count_kv", sizes.kv_heads);
    set_count("attention.key_length", sizes.head);
    set_count("attention.value_length", sizes.head);
  }
  set(options.norm == Norm::rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon",
      config_.positive(options.epsilon));
  if (!config_.get("is_causal", true)) set("attention.causal", false);

  // Older transformers saved these buffers, which follow from the config.
  under("rotary_emb").drop_all();
  for (const LayerBuilder& each : layers()) each.under("self_attn.rotary_emb").drop_all();
}

void DecoderBuilder::set_feed_forward(uint64_t width) {
  sizes.feed_forward = width;
  set_count("feed_forward_length", width);
}

void DecoderBuilder::set_kv_heads(uint64_t count, const Json& source) {
  if (sizes.heads % count != 0) throw source.error("does not divide the number of attention heads");
  sizes.kv_heads = count;
  set_count("attention.head_count_kv", count);
}

void DecoderBuilder::set_by_layer(std::string_view key, const std::vector<bool>& marked, uint64_t count,
                                  uint64_t otherwise) const {
  std::vector<int32_t> counts;  // llama.cpp reads a list of either sign, Ollama only this one
  counts.reserve(marked.size());
  for (const bool mark : marked) counts.push_back(mark ? count : otherwise);
  set(key, counts);
}

std::vector<LayerBuilder> DecoderBuilder::layers() const {
  std::vector<LayerBuilder> all;
  all.reserve(layer_count_);
  for (uint32_t index = 0; index < layer_count_; ++index) all.push_back(layer(index));
  return all;
}

LayerBuilder DecoderBuilder::layer(uint32_t index) const {
  return layer(index, under(fmt::format("{}.{}", spelling({"layers", "blocks", "h"}), index)));
}

LayerBuilder DecoderBuilder::layer(uint32_t index, const Checkpoint& source) const {
  return {ModuleBuilder(source, model(), fmt::format("blk.{}.", index)), index, sizes, norm_offset_, norm_bias_};
}

std::vector<Json> DecoderBuilder::per_layer(std::string_view key) const {
  const Json list = config_.at(key);
  if (list.size() != layer_count_) {
    throw list.error(fmt::format("has {} items, but num_hidden_layers is {}", list.size(), layer_count_));
  }
  return list.elements();
}

std::vector<bool> DecoderBuilder::marked_layers(std::string_view key, std::string_view marked,
                                                std::string_view unmarked) const {
  std::vector<bool> marks;
  for (const Json& item : per_layer(key)) {
    const auto word = item.as<std::string_view>();
    if (word != marked && word != unmarked) {
      throw item.error(fmt::format("is \"{}\", but should be \"{}\" or \"{}\"", word, marked, unmarked));
    }
    marks.push_back(word == marked);
  }
  return marks;
}

void add_embeddings(const DecoderBuilder& decoder, const EmbeddingOptions& options) {
  const Checkpoint& whole = decoder.whole_checkpoint();
  const Shape shape = {decoder.sizes.vocabulary, decoder.sizes.hidden};
  const Checkpoint head =
      whole.under_any({options.head_module, "lm_head", "language_model.lm_head", "model.language_model.lm_head"});
  const Checkpoint embedding = decoder.under(options.embedding);
  // transformers 4 reads the flag from the language model's config, and 5 from the outer one.
  const auto inner_flag = decoder.config().find({"tie_embedding", "tie_word_embeddings"});
  const bool tied = (inner_flag && inner_flag->as<bool>()) || whole.config().get("tie_word_embeddings", false);
  if (options.head == Head::none) head.drop_all();
  // An embedding model needs no head, whatever its class and config say.
  const bool pools = options.head != Head::none && pools_sentences(whole);
  if (pools) add_sentence_modules(whole, decoder.model());
  const auto [input, output] = options.head == Head::none
                                   ? EmbeddingAndHead{embedding.take("weight", shape)}
                                   : take_vocabulary(embedding, head, shape, tied || (pools && head.empty()));

  decoder.add("token_embd.weight", input);
  if (!options.final_norm.empty()) {
    decoder.add(fmt::format("{}.weight", options.final_norm_in_gguf),
                offset_norm(decoder.under(options.final_norm).take("weight", {shape[1]}), decoder.norm_offset()));
    if (decoder.norm_bias()) decoder.part(options.final_norm).copy("output_norm.bias", "bias", {shape[1]});
  }
  if (options.head == Head::tied) {
    if (!output || is_exact_copy(*output, input)) return;
    throw InputError(decoder.folder(), "{} differs from the embedding, which llama.cpp uses as this family's head",
                     head.full_name("weight"));
  }
  if (output || options.head == Head::required) decoder.add("output.weight", output.value_or(input));
}

}  // namespace togguf::families
