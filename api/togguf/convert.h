#pragma once

#include <string_view>

#include "togguf/delivery.h"
#include "togguf/options.h"
#include "togguf/run.h"

namespace togguf {

struct Part {
  size_t index = 0;  // from 0
  size_t count = 1;

  bool operator==(const Part& other) const { return index == other.index && count == other.count; }
};

// "I/N" with I from 1, or "auto" or "auto/N", which ask Slurm's and Kubernetes's environment variables.
TOGGUF_API Part parse_part(std::string_view text);

// A size for which togguf chooses each tensor's type. One of the two.
struct FitSize {
  uint64_t bytes = 0;
  double bits_per_weight = 0;
};

// A file type with rules of its own, which come before those that all files share.
struct TypeVariant {
  std::string name = {};  // letters, digits and "_.-"
  std::string type = {};
  std::vector<TensorTypeRule> tensor_types = {};
};

struct ConvertOptions {
  std::filesystem::path source = {};    // a checkpoint or LoRA folder, an org/name in the Hugging Face cache, or a GGUF
  std::filesystem::path output = {};    // "{type}" in it becomes the type's name; a dry run needs none
  std::vector<std::string> types = {};  // one file for each; none means "auto"
  bool dry_run = false;

  CheckpointOptions checkpoint = {};
  std::optional<std::filesystem::path> mmproj = {};
  std::optional<std::string> mmproj_type = {};
  QuantizeOptions quantize = {};
  MetadataEdits edits = {};

  std::optional<uint64_t> split_max_size = {};
  std::optional<uint64_t> split_max_tensors = {};
  bool no_tensor_first_split = false;
  bool keep_split = false;  // write the same splits as a GGUF source has
  bool checksums = false;
  Part part = {};

  Resources resources = {};

  // One more file for each, from the same read.
  std::vector<FitSize> fits = {};
  std::vector<TypeVariant> variants = {};

  DeliveryOptions delivery = {};
  // What planning reads of the weight files, so that a part needs only its own shards. A run saves one or uses one.
  std::optional<std::filesystem::path> save_plan = {};
  std::optional<std::filesystem::path> plan = {};
};

struct ConvertedTensor {
  std::string name;
  std::vector<uint64_t> shape;  // in PyTorch's order
  std::string type;
  uint64_t bytes = 0;
  size_t index = 0;  // the same in each file of a ladder that holds this tensor
};

struct ConvertedFile {
  std::filesystem::path path;
  std::string type;
  uint64_t bytes = 0;
  uint64_t weights = 0;
  double bits_per_weight = 0;  // 0 if it has no weights
  std::vector<ConvertedTensor> tensors;
  bool waiting = false;  // whole, but it takes its name from an older split only once the other parts are done
  // The oldest build that is known to run it. None for a projector, or an architecture that togguf does not know.
  std::optional<uint32_t> oldest_llama_cpp;
};

// One node's work.
struct PartShare {
  std::vector<size_t> files;  // indices into ConvertReport::files
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  std::vector<std::filesystem::path> shards = {};  // the weight files that it reads
};

struct ConvertReport {
  std::vector<ConvertedFile> files;  // of all parts
  std::vector<PartShare> parts;
  Part part;
  std::vector<std::string> fitted_rules;
  Notices notices;

  std::optional<uint64_t> planned_memory;  // of a dry run
  std::optional<StreamFacts> stream;       // of a real one
  std::vector<std::filesystem::path> checksum_lists;
  RunTotals totals;
  uint64_t peak_memory = 0;  // of the process

  const PartShare& share() const { return parts.at(part.index); }
};

// Converts, or goes on from where an earlier run of the same conversion stopped.
TOGGUF_API ConvertReport convert_model(const ConvertOptions& options, const Observer& observer = {});
// As the command prints it.
TOGGUF_API std::string to_json(const ConvertReport& report);

}  // namespace togguf
