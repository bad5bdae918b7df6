#pragma once

#include <string_view>
#include <vector>

#include "families/blocks/module.h"
#include "families/config.h"

namespace togguf::families {

// 64 bits wide, so that they multiply into shapes.
struct Sizes {
  uint64_t hidden = 0;
  uint64_t heads = 0;
  uint64_t kv_heads = 0;
  uint64_t head = 0;          // the width of one
  uint64_t feed_forward = 0;  // 0 unless intermediate_size is one number
  uint64_t vocabulary = 0;
};

// One block: takes from "layers.N" and adds under "blk.N".
class LayerBuilder : public ModuleBuilder {
 public:
  // Adds NAME.weight of a norm, and its bias if the model's have one. It is as wide as the hidden state unless a shape
  // is given.
  void add_norm(std::string_view name, std::string_view source_name) const;
  void add_norm(std::string_view name, std::string_view source_name, const Shape& shape) const;
  View take_norm(std::string_view source_name, const Shape& shape) const;

  uint32_t index;
  Sizes sizes;  // the decoder's, for a family to change where its layers differ
  float norm_offset;
  bool norm_bias = false;
};

// `tanh_gelu` is Gemma's, whose configs say "gelu" for it.
enum class Activation { silu, gelu, tanh_gelu, squared_relu, unchecked };

enum class Norm { rms, layer, biased_layer };

struct DecoderOptions {
  // transformers' defaults as a JSON object. Widths and counts may be left out if every real config states them.
  std::string_view defaults = "{}";
  std::vector<KeyAlias> aliases;
  // The prefix of the model's tensors, which a checkpoint may leave out, if it is none of the usual ones.
  std::string_view body;
  Norm norm = Norm::rms;
  // The key that the norms' epsilon has in this family.
  std::string_view epsilon = "rms_norm_eps";
  // What llama.cpp's graph applies. A config that asks for another is refused.
  Activation activation = Activation::silu;
  // 1 where the model's norms multiply by 1 + weight. llama.cpp's never do.
  float norm_offset = 0;
  // For a config that implies num_hidden_layers without stating it. At most kMaxLayers.
  std::optional<uint32_t> layer_count;
  bool attends = true;  // otherwise the model has no heads and no feed-forward networks
};

// A language model in transformers' usual layout, found under text_config and any prefix. The constructor writes the
// architecture and the keys that all have: the sizes, the context length and the norms' epsilon.
class DecoderBuilder : public ModuleBuilder {
 public:
  // `source` is the whole checkpoint.
  DecoderBuilder(const Checkpoint& source, Model& model, std::string_view architecture,
                 const DecoderOptions& options = {});

  // The language model's, with the defaults.
  const Config& config() const { return config_; }
  const Checkpoint& whole_checkpoint() const { return whole_; }
  uint32_t layer_count() const { return layer_count_; }
  float norm_offset() const { return norm_offset_; }
  bool norm_bias() const { return norm_bias_; }

  // For sizes that the config implies in a way of its own. These write the keys too.
  void set_feed_forward(uint64_t width);
  // Refuses a count that does not divide the heads, in the name of `source`.
  void set_kv_heads(uint64_t count, const Json& source);

  // Writes a count for each layer: `count` where it is marked, and `otherwise` elsewhere.
  void set_by_layer(std::string_view key, const std::vector<bool>& marked, uint64_t count, uint64_t otherwise) const;

  std::vector<LayerBuilder> layers() const;
  // For a layer past the declared ones, or stored elsewhere.
  LayerBuilder layer(uint32_t index) const;
  LayerBuilder layer(uint32_t index, const Checkpoint& source) const;

  // For a key that lists a word for each layer: which layers have `marked`. Any other word but `unmarked` is refused.
  std::vector<bool> marked_layers(std::string_view key, std::string_view marked, std::string_view unmarked) const;
  // The items of a list that must have one for each layer.
  std::vector<Json> per_layer(std::string_view key) const;

  Sizes sizes;

 private:
  Checkpoint whole_;
  Config config_;
  uint32_t layer_count_;
  float norm_offset_;
  bool norm_bias_;
};

// What llama.cpp's loader for the architecture does about output.weight.
enum class Head {
  optional,  // uses the embedding when there is none
  required,  // so a tied embedding is written twice
  tied,      // always uses the embedding, so a head of its own is refused
  none,      // the model has no logits; a stored head is dropped
};

struct EmbeddingOptions {
  Head head = Head::optional;
  std::string_view embedding = "embed_tokens";
  std::string_view final_norm = "norm";  // empty if there is none
  std::string_view final_norm_in_gguf = "output_norm";
  std::string_view head_module = "lm_head";
};

// Adds what lies outside the layers: the token embedding, the final norm and the head.
void add_embeddings(const DecoderBuilder& decoder, const EmbeddingOptions& options = {});

}  // namespace togguf::families
