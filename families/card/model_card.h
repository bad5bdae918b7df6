#pragma once

#include "families/model.h"

namespace togguf::families {

// Adds the general.* keys that describe a model to people, and its sampling defaults, from README.md, config.json,
// generation_config.json and the folder's name. Call it once the tensors are there. Keys that are set stay as they are.
// A file that is broken gives a notice.
void add_general_metadata(const Path& folder, Model& model, Notices& notices);

// For an hf:// source, the repository and the commit that it was read at.
void add_hub_origin(const Path& source, Metadata& metadata, Notices& notices);

}  // namespace togguf::families
