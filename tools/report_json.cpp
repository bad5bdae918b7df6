#include "tools/report_json.h"

#include <nlohmann/json.hpp>

#include "convert/report_json.h"

namespace togguf::tools {
namespace {

double per_second(uint64_t count, double seconds) { return static_cast<double>(count) / seconds; }

template <typename T>
nlohmann::json or_null(const std::optional<T>& value) {
  return value ? nlohmann::json(*value) : nlohmann::json();
}

template <typename Report>
std::string run_json(const Report& report, nlohmann::json object) {
  object.update(convert::totals_json(report.totals));
  convert::add_notices(object, "notices", report.notices);
  return convert::json_text(object);
}

nlohmann::json kernel_rates_json(const std::vector<KernelRate>& rates) {
  nlohmann::json list = nlohmann::json::array();
  for (const KernelRate& rate : rates) {
    list.push_back({{"name", rate.name},
                    {"weights_per_second", rate.weights_per_second},
                    {"bytes_per_second", rate.weights_per_second * rate.bytes_per_weight}});
  }
  return list;
}

nlohmann::json tokenizer_json(const InspectedTokenizer& tokenizer) {
  nlohmann::json special = nlohmann::json::object();
  for (const auto& token : tokenizer.special_tokens) special[token.role] = {{"id", token.id}, {"text", token.text}};
  return {{"model", tokenizer.model},
          {"pre", tokenizer.pre_tokenizer},
          {"tokens", tokenizer.tokens},
          {"special_tokens", special}};
}

}  // namespace

std::string report_json(const BenchReport& report) {
  nlohmann::json object = convert::totals_json(report.totals);
  object.update({{"simd", report.simd},
                 {"decoders", kernel_rates_json(report.decoders)},
                 {"quantizers", kernel_rates_json(report.quantizers)}});
  const SynthReport& checkpoint = report.checkpoint;
  if (!report.conversions.empty()) {
    object["checkpoint"] = {{"bytes", checkpoint.bytes}, {"weights", checkpoint.weights}};
    object["disk"] = {{"read_bytes_per_second", per_second(checkpoint.bytes, report.read_seconds)},
                      {"write_bytes_per_second", per_second(checkpoint.bytes, report.write_seconds)}};
  }
  for (const ConversionRate& rate : report.conversions) {
    object["conversions"].push_back({{"type", rate.type},
                                     {"seconds", rate.seconds},
                                     {"disk_seconds", rate.disk_seconds},
                                     {"weights_per_second", per_second(checkpoint.weights, rate.seconds)},
                                     {"bytes_read", rate.bytes_read},
                                     {"bytes_written", rate.bytes_written},
                                     {"threads", rate.stream.threads},
                                     {"limit", rate.stream.limit}});
  }
  return convert::json_text(object);
}

std::string report_json(const ContainerReport& report) {
  return run_json(report, {{"output", report.output.string()}, {"files", report.files}, {"bytes", report.bytes}});
}

std::string report_json(const CreateReport& report) {
  nlohmann::json layers = nlohmann::json::array();
  for (const CreatedLayer& layer : report.layers) {
    layers.push_back({{"kind", layer.kind}, {"path", layer.path.string()}, {"bytes", layer.bytes}});
  }
  return run_json(report, {{"name", report.name},
                           {"manifest", report.manifest.string()},
                           {"layers", layers},
                           {"chat_format", report.chat_format},
                           {"ollama_version", report.ollama_version}});
}

std::string report_json(const EditReport& report) {
  const auto fields_of = [](const EditReport& edited) {
    return nlohmann::json{{"file", edited.file.string()},
                          {"changed", edited.way != EditReport::Way::unchanged},
                          {"in_place", edited.way == EditReport::Way::in_place},
                          {"spare_bytes", edited.spare_bytes}};
  };
  nlohmann::json fields = fields_of(report);
  for (const EditReport& file : report.files) fields["files"].push_back(fields_of(file));
  return run_json(report, fields);
}

std::string report_json(const Inspection& inspection) {
  nlohmann::json keys = nlohmann::json::object();
  for (const InspectedKey& key : inspection.keys) {
    keys[key.name] =
        key.json ? nlohmann::json::parse(*key.json) : nlohmann::json{{"type", key.type}, {"count", key.count}};
  }
  nlohmann::json object = {
      {"path", inspection.path.string()},
      {"format", inspection.format},
      {"files", inspection.files},
      {"bytes", inspection.file_bytes},
      {"architecture", inspection.architecture},
      {"name", keys.value("general.name", nlohmann::json())},
      {"file_type", or_null(inspection.file_type)},
      {"parameters", inspection.all.weights},
      {"bits_per_weight", or_null(inspection.all.bits_per_weight())},
      {"tokenizer", inspection.tokenizer ? tokenizer_json(*inspection.tokenizer) : nlohmann::json()},
      {"chat_template", keys.value("tokenizer.chat_template", nlohmann::json())},
      {"metadata", keys}};
  convert::add_notices(object, "warnings", inspection.notices);
  nlohmann::json& roles = object["roles"] = nlohmann::json::object();
  for (const InspectedRole& role : inspection.roles) {
    roles[role.name] = {{"parameters", role.weights},
                        {"bytes", role.bytes},
                        {"bits_per_weight", or_null(role.bits_per_weight())},
                        {"types", role.types}};
  }
  nlohmann::json& tensors = object["tensors"] = nlohmann::json::array();
  for (const InspectedTensor& tensor : inspection.tensors) {
    tensors.push_back({{"name", tensor.name},
                       {"shape", tensor.shape},
                       {"type", tensor.type},
                       {"bytes", tensor.bytes},
                       {"role", tensor.role}});
  }
  return convert::json_text(object);
}

std::string report_json(const SynthReport& report) {
  return run_json(report, {{"bytes", report.bytes},
                           {"weights", report.weights},
                           {"layers", report.layers},
                           {"experts", report.experts},
                           {"tensors", report.tensors},
                           {"shards", report.shards}});
}

std::string report_json(const std::vector<ModelFamily>& list) {
  nlohmann::json entries = nlohmann::json::array();
  for (const ModelFamily& family : list) {
    entries.push_back({{"name", family.name},
                       {"kind", family.kind},
                       {"architectures", family.architectures},
                       {"model_types", family.model_types},
                       {"gguf_architecture", family.gguf_architecture},
                       {"gguf_architectures", family.gguf_architectures},
                       {"oldest_llama_cpp", family.oldest_llama_cpp},
                       {"uncompared", family.uncompared}});
  }
  return convert::json_text({{"families", entries}});
}

}  // namespace togguf::tools
