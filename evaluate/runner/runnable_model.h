#pragma once

#include "convert/session.h"
#include "pipeline/plan/source.h"
#include "togguf/convert.h"

namespace togguf::evaluate {

struct ModelTensorFacts {
  std::string name;
  Shape shape;
  bool is_weight_matrix = false;  // that a file type may quantize
};

// A checkpoint or a GGUF, and the GGUF of it that llama.cpp runs.
class RunnableModel {
 public:
  // Reads headers. `type` is what to convert it to; a local GGUF needs no conversion without one.
  RunnableModel(const Path& source, const CheckpointOptions& checkpoint, const std::optional<std::string>& type,
                const convert::Session& session);

  // As the user named it, or its first split.
  const Path& name() const { return name_; }
  const Metadata& metadata() const { return metadata_; }
  const std::vector<ModelTensorFacts>& tensors() const { return tensors_; }
  uint64_t weights() const;
  // Frees most of the metadata.
  void forget_vocabulary();
  // These three are of the GGUF.
  const std::string& type() const { return type_; }
  uint64_t bytes() const { return bytes_; }
  double bits_per_weight() const { return bits_per_weight_; }

  // Changes with any input file, and with the options.
  const std::string& identity() const { return identity_; }
  // Of planning a conversion.
  const Notices& notices() const { return notices_; }

  bool needs_conversion() const { return conversion_.has_value(); }
  // The GGUF. If one must be made, it is at `work_file`, where an earlier call may have left all or some of it.
  Path gguf(const Path& work_file, const convert::Session& session) const;
  static void remove_conversion(const Path& work_file);

 private:
  void describe_gguf(const Path& path);
  void plan_conversion(const convert::Session& session);

  Path name_;
  Metadata metadata_;
  std::vector<ModelTensorFacts> tensors_;
  std::string type_;
  uint64_t bytes_ = 0;
  double bits_per_weight_ = 0;
  std::string identity_;
  Notices notices_;
  std::optional<ConvertOptions> conversion_;
};

}  // namespace togguf::evaluate
