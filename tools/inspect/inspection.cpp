#include "tools/inspect/inspection.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "families/load.h"
#include "families/tokenizer/tokenizer.h"
#include "io/checkpoint/safetensors.h"
#include "io/checkpoint/weight_files.h"
#include "io/checkpoint/weights.h"
#include "io/gguf/container_format.h"
#include "io/gguf/gguf.h"
#include "io/store/hub_cache.h"
#include "io/store/json_file.h"
#include "tensor/schemes/prequantized.h"
#include "tools/inspect/keys.h"

namespace togguf::tools {
namespace {

struct RoleRule {
  std::string_view role;
  std::array<std::string_view, 12> parts;  // of a name between dots, in GGUF's spelling or a checkpoint's
};

// The first match decides.
constexpr auto kRoleRules = std::to_array<RoleRule>({
    {"vision and audio", {".v.blk.", ".v.p", ".v.class", ".a.blk.", ".mm.", "vision", "visual", "audio", "projector"}},
    {"norms", {"norm", ".ln_"}},
    {"routers", {"gate_inp", "exp_probs_b", "router", "mlp.gate.", "moe.gate.", "expert_gate."}},
    {"shared experts", {"_shexp", "shared_expert", "shared_mlp"}},
    {"experts", {"_exps", "experts.", "block_sparse_moe"}},
    {"state space", {".ssm_", "linear_attn", "mamba", "shortconv", ".conv.", "time_mix"}},
    {"attention", {"attn", "attention"}},
    {"feed-forward", {"ffn", "mlp", "feed_forward", "intermediate.", "output.dense."}},
    {"embedding", {"embd", "embed", "token_types", ".wte.", ".wpe."}},
    {"output", {".output.", "lm_head"}},
});

std::string_view role_by_name(std::string_view name) {
  const std::string dotted = "." + lower_case(name);
  for (const RoleRule& rule : kRoleRules) {
    for (const std::string_view part : rule.parts) {
      if (!part.empty() && dotted.find(part) != std::string::npos) return rule.role;
    }
  }
  return "other";
}

InspectedRole& total_of(Inspection& inspection, std::string_view role) {
  const auto found = std::ranges::find(inspection.roles, role, &InspectedRole::name);
  return found != inspection.roles.end() ? *found : inspection.roles.emplace_back(InspectedRole{std::string(role)});
}

void count_bytes(Inspection& inspection, const InspectedTensor& tensor) {
  InspectedRole& total = total_of(inspection, tensor.role);
  total.bytes += tensor.bytes;
  if (std::ranges::count(total.types, tensor.type) == 0) total.types.emplace_back(tensor.type);
}

Metadata inspect_gguf(Inspection& inspection) {
  std::vector<io::GgufFile> splits = io::read_gguf_splits(inspection.path);
  inspection.format = "gguf";
  Metadata metadata = std::move(splits[0].metadata);
  inspection.architecture = metadata.architecture();
  const bool is_container = metadata.has(io::kContainerKey);
  for (const io::GgufFile& split : splits) {
    inspection.files.push_back(split.file->path);
    inspection.file_bytes += split.file->size;
    for (const io::GgufTensor& tensor : split.tensors) {
      const std::string_view role = is_container ? "files" : role_by_name(tensor.name);
      inspection.tensors.push_back(
          {tensor.name, tensor.shape, std::string(name_of(tensor.type)), tensor.bytes(), std::string(role)});
      count_bytes(inspection, inspection.tensors.back());
      if (!is_container) total_of(inspection, role).weights += element_count(tensor.shape);
    }
  }
  return metadata;
}

void inspect_stored(Inspection& inspection, const std::vector<io::StoredTensor>& stored, const Json& config,
                    const Json& modelopt = {}) {
  std::set<std::string> files;
  std::set<std::tuple<const io::SourceFile*, uint64_t, uint64_t>> places;
  for (const io::StoredTensor& tensor : stored) {
    if (files.insert(tensor.bytes.file->path).second) inspection.file_bytes += tensor.bytes.file->size;
    const uint64_t size = element_count(tensor.shape) * size_of(tensor.dtype);
    inspection.tensors.push_back(
        {tensor.name, tensor.shape, std::string(name_of(tensor.dtype)), size, std::string(role_by_name(tensor.name))});
  }
  // PyTorch stores tied tensors once, under both names. Going backwards meets the embedding before lm_head.
  std::vector<io::StoredTensor> distinct;
  for (size_t i = stored.size(); i-- > 0;) {
    const io::ByteRange& bytes = stored[i].bytes;
    if (!places.emplace(bytes.file.get(), bytes.offset, bytes.size).second) continue;
    count_bytes(inspection, inspection.tensors[i]);
    distinct.push_back(stored[i]);
  }
  std::ranges::reverse(distinct);
  inspection.files.assign(files.begin(), files.end());

  try {
    for (const auto& [name, view] : logical_tensors(distinct, config, modelopt)) {
      total_of(inspection, role_by_name(name)).weights += element_count(view.shape());
    }
  } catch (const Error& error) {
    inspection.notices.push_back(
        {"counted-as-stored", fmt::format("parameters are counted as stored, not unpacked: {}", error.what())});
    for (const io::StoredTensor& tensor : distinct)
      total_of(inspection, role_by_name(tensor.name)).weights += element_count(tensor.shape);
  }
}

// A checkpoint that convert refuses is still worth describing.
Metadata inspect_keys(Inspection& inspection, const Json& config) {
  try {
    return families::load_checkpoint(inspection.path, {}).model.metadata;
  } catch (const Error& error) {
    inspection.notices.push_back({"not-convertible", fmt::format("convert would stop here: {}", error.what())});
  }
  Metadata metadata;
  try {
    families::add_tokenizer({inspection.path, config}, metadata, inspection.notices);
  } catch (const Error& error) {
    if (!inspection.notices.back().text.ends_with(error.what()))
      inspection.notices.push_back({"not-convertible", error.what()});
  }
  return metadata;
}

Metadata inspect_checkpoint(Inspection& inspection) {
  const Path& folder = inspection.path;
  const bool is_adapter =
      io::is_file(folder / "adapter_config.json") && io::find_weight_files(folder, "model").names.empty();
  const std::string_view stem = is_adapter ? "adapter_model" : "model";
  const Json config = io::load_json_if_present(folder / "config.json");
  inspect_stored(inspection, io::read_weights(folder, stem), config, read_modelopt_config(folder));
  const bool is_pytorch = !inspection.files.empty() && inspection.files[0].ends_with(".bin");
  inspection.format = is_pytorch ? "pytorch" : "safetensors";
  if (is_adapter) {
    inspection.architecture = "LoRA adapter";
    return {};
  }
  inspection.architecture =
      join(config.get<std::vector<std::string>>("architectures", {config.get<std::string>("model_type", "")}));
  return inspect_keys(inspection, config);
}

}  // namespace

Inspection inspect(const Path& source) {
  Inspection inspection{.path = io::locate_source(source)};
  if (io::is_folder(inspection.path)) {
    describe_keys(inspect_checkpoint(inspection), inspection);
  } else if (inspection.path.extension() == ".safetensors") {
    inspection.format = "safetensors";
    inspect_stored(inspection, io::read_safetensors(inspection.path), {});
  } else {
    describe_keys(inspect_gguf(inspection), inspection);
  }
  std::ranges::stable_sort(inspection.roles, std::greater(), &InspectedRole::bytes);
  inspection.all.name = "all";
  for (const InspectedRole& role : inspection.roles) {
    inspection.all.weights += role.weights;
    inspection.all.bytes += role.bytes;
  }
  return inspection;
}

}  // namespace togguf::tools
