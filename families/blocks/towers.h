#pragma once

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::families {

struct TowerJob {
  const Checkpoint& source;  // the whole checkpoint
  const Model& language;     // complete, with its tokenizer
  Model& projector;
};

// States a projector's metadata and tensors, and takes or drops each tensor of the tower.
using ConvertTower = void(const TowerJob& job);

ConvertTower deepseek_ocr_tower;
ConvertTower gemma3_tower;
ConvertTower gemma4_tower;
ConvertTower glm_ocr_tower;
ConvertTower lfm2_vl_tower;
ConvertTower llama4_tower;
ConvertTower nemotron_vl_tower;
ConvertTower pixtral_tower;
ConvertTower qwen2_5_vl_tower;
ConvertTower qwen3_vl_tower;

}  // namespace togguf::families
