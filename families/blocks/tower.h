#pragma once

#include <string_view>
#include <vector>

#include "families/architecture.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/module.h"
#include "families/config.h"

namespace togguf::families {

struct TowerJob {
  const Checkpoint& source;  // the whole checkpoint
  const Model& language;     // complete, with its tokenizer
  Model& projector;
};

// Red, green and blue: llama.cpp feeds a tower nothing else.
inline constexpr uint64_t kColors = 3;

// A vision transformer and the layers that join it to the language model, on their way to an mmproj file. As a
// ModuleBuilder it takes from the tower's own prefix. The constructor writes the keys that all projectors have, except
// the epsilon, the activation and the image's size and normalization.
class TowerBuilder : public ModuleBuilder {
 public:
  // `module` is the tower's name, at the top of the checkpoint or under "model". `defaults` are transformers' for
  // vision_config, as a JSON object.
  TowerBuilder(const TowerJob& job, std::string_view projector_type, std::string_view module,
               std::string_view defaults);
  TowerBuilder(const TowerJob& job, std::string_view projector_type, std::string_view module, Config config);

  const Config& config() const { return config_; }
  // Another module of the checkpoint, found as the tower is.
  ModuleBuilder sibling(std::string_view module) const;
  // The blocks in `list`.N, which add under "v.blk.N".
  std::vector<ModuleBuilder> blocks(std::string_view list) const { return numbered("v.blk", list, layers); }

  // Writes "clip.vision.key".
  void set(std::string_view key, Value value) const;
  void set_count(std::string_view key, uint64_t count) const;
  void set_epsilon(float epsilon) const;
  // `name` is transformers' name of the blocks' activation.
  void set_activation(const Json& name) const;
  // For a tower of one resolution: writes image_size and returns the patches along its side.
  uint64_t set_image_size(const Json& size) const;
  // Writes the means and deviations from the image processor's file.
  void set_normalization() const { set_normalization(image_processor()); }
  void set_normalization(const Config& processor) const;
  void set_normalization(const Json& means, const Json& deviations) const;

  // The image processor's settings, from wherever transformers 4 or 5 saved them.
  Config image_processor() const;

  // For what llama.cpp has built in.
  void require_rope_base(double base) const;
  void require_whole_heads() const;
  // llama.cpp takes a square down projection for a sign of an old file, and swaps it with the up projection.
  void require_widening_feed_forward() const;

  uint32_t layers;
  uint64_t hidden;
  uint64_t heads;
  uint64_t feed_forward;
  uint64_t patch;
  uint64_t text_hidden;

 private:
  Checkpoint whole_;
  Config config_;
};

enum class Qkv {
  separate,  // q_proj, k_proj and v_proj
  fused,     // one tensor, which llama.cpp takes as it is
  split,     // one tensor, which llama.cpp takes as three
};

// The source's names in a block that normalizes before its attention and before its feed-forward network.
struct BlockOptions {
  std::string_view attention_norm = "norm1";
  std::string_view feed_forward_norm = "norm2";
  std::string_view attention = "attn";
  Qkv qkv = Qkv::fused;
  std::string_view fused_name = "qkv";
  std::string_view output = "proj";
  std::string_view feed_forward = "mlp";
  Projections names = {.gate = "", .up = "fc1", .down = "fc2"};
  bool bias = true;
  bool norm_bias = true;
  bool interleave_rope = false;  // as for a decoder's attention
  // Any other order for the rows of the query and the key.
  View (*rope_order)(const View& projection, uint64_t heads) = nullptr;
};

void add_block(const TowerBuilder& tower, const ModuleBuilder& block, const BlockOptions& options);

// A convolution over two frames, which llama.cpp runs as two over one, and the merging of 2 by 2 patches that its
// graphs for such towers have built in. Its bias is left to the caller.
void add_two_frame_patches(const TowerBuilder& tower, std::string_view module = "patch_embed.proj");

// A linear layer over a flattened patch, [hidden, y * x * color], as a convolution: [hidden, color, y, x].
View patch_convolution(const TowerBuilder& tower, const Checkpoint& linear);

// The blocks and final norm of SigLIP 1 or 2, and its keys. Returns its embeddings, which differ between the two.
ModuleBuilder add_siglip(const TowerBuilder& tower);

// The side of a square grid that has `count` cells. Refuses any other count.
uint64_t grid_side(const Json& count);
// How many patches along a side become one token, from a ratio such as 0.5. It must divide `side`.
uint64_t merge_of_ratio(const Json& ratio, uint64_t side);

}  // namespace togguf::families
