#include "evaluate/report_json.h"

#include <nlohmann/json.hpp>

#include "convert/report_json.h"

namespace togguf::evaluate {
namespace {

nlohmann::json runtime_json(const RuntimeFacts& runtime) {
  return {{"program", runtime.program.string()}, {"gpus", runtime.gpus}};
}

nlohmann::json described_json(const ScoredFile& file) {
  return {{"path", file.path.string()},
          {"type", file.type},
          {"bytes", file.bytes},
          {"bits_per_weight", file.bits_per_weight},
          {"perplexity", file.perplexity}};
}

}  // namespace

std::string report_json(const CalibrateReport& report) {
  nlohmann::json object = convert::totals_json(report.totals);
  object.update({{"output", report.output.string()},
                 {"bytes", report.bytes},
                 {"model_bytes", report.model_bytes},
                 {"work_bytes", report.work_bytes},
                 {"dry_run", !report.runtime},
                 {"part", report.part.index + 1},
                 {"parts", report.part.count},
                 {"chunks", report.chunks},
                 {"tokens", report.tokens},
                 {"chunks_resumed", report.chunks_resumed},
                 {"batch_tokens", report.batch_tokens},
                 {"planned_memory", report.planned_memory},
                 {"peak_memory", report.peak_memory},
                 {"gpu_layers", report.gpu_layers}});
  if (report.runtime) object["runtime"] = runtime_json(*report.runtime);
  nlohmann::json& tensors = object["tensors"] = nlohmann::json::array();
  for (const CalibratedTensor& tensor : report.tensors) {
    tensors.push_back({{"name", tensor.name},
                       {"columns", tensor.columns},
                       {"matrices", tensor.matrices},
                       {"moments", tensor.moments}});
    if (!tensor.same_input_as.empty()) tensors.back()["same_input_as"] = tensor.same_input_as;
    if (!tensor.expert_tokens.empty()) tensors.back()["expert_tokens"] = tensor.expert_tokens;
  }
  convert::add_notices(object, "notices", report.notices);
  return convert::json_text(object);
}

std::string report_json(const ScoreReport& report) {
  nlohmann::json object = convert::totals_json(report.totals);
  object.update({{"reference", described_json(report.reference)},
                 {"chunks", report.chunks},
                 {"chunk_tokens", report.chunk_tokens},
                 {"scored_tokens", report.scored_tokens},
                 {"logits_reused", report.logits_reused},
                 {"runtime", runtime_json(report.runtime)}});
  nlohmann::json& files = object["files"] = nlohmann::json::array();
  for (const ScoredFile& file : report.files) {
    const Divergence& divergence = file.divergence;
    files.push_back(described_json(file));
    files.back()["top_token_agreement"] = file.top_token_agreement;
    files.back()["divergence"] = {{"mean", divergence.mean},
                                  {"error", divergence.error},
                                  {"median", divergence.median},
                                  {"percentile_99", divergence.percentile_99},
                                  {"largest", divergence.largest},
                                  {"chunks", divergence.chunks},
                                  {"worst_chunk", divergence.worst_chunk}};
  }
  convert::add_notices(object, "notices", report.notices);
  return convert::json_text(object);
}

}  // namespace togguf::evaluate
