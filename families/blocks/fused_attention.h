#pragma once

#include <string_view>

#include "families/blocks/decoder.h"

namespace togguf::families {

enum class QkvOrder {
  by_kind,   // all queries, then the keys, then the values, as llama.cpp has them
  by_group,  // for each key-value head: its queries, its key and its value
};

struct FusedAttentionOptions {
  std::string_view module = "self_attention";
  std::string_view fused = "query_key_value";
  std::string_view output = "dense";
  QkvOrder order = QkvOrder::by_group;
  bool bias = false;
};

// Adds one projection for the query, key and value, and the output's, but not the norm before them.
void add_fused_attention(const LayerBuilder& layer, const FusedAttentionOptions& options = {});

}  // namespace togguf::families
