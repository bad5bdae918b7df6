#include "verify/report_json.h"

#include <nlohmann/json.hpp>

#include "convert/report_json.h"

namespace togguf::verify {
namespace {

nlohmann::json layer_json(const VerifiedLayer& layer) {
  nlohmann::json checks = nlohmann::json::array();
  for (const Check& check : layer.checks) {
    checks.push_back(
        {{"name", check.name}, {"status", name_of(check.status)}, {"detail", check.detail}, {"code", check.code}});
  }
  return {{"status", name_of(layer.status)}, {"checks", checks}};
}

nlohmann::json file_report_json(const VerifiedFile& report) {
  nlohmann::json object = {{"file", report.file.string()}, {"failed", report.failed}, {"verdict", report.verdict}};
  convert::add_notices(object, "warnings", report.notices);
  for (const VerifiedLayer& layer : report.layers) object["layers"][layer.name] = layer_json(layer);
  nlohmann::json& runtimes = object["runtimes"] = nlohmann::json::array();
  for (const RuntimeAttempt& attempt : report.attempts) {
    runtimes.push_back({{"runtime", attempt.runtime.string()},
                        {"parses", name_of(attempt.parses)},
                        {"loads", name_of(attempt.loads)},
                        {"runs", name_of(attempt.runs)}});
  }
  if (report.rates)
    object["tokens_per_second"] = {{"prefill", report.rates->prefill}, {"decode", report.rates->decode}};
  for (const ComparedTensor& tensor : report.tensors) {
    object["tensors"].push_back({{"name", tensor.name},
                                 {"type", tensor.type},
                                 {"status", name_of(tensor.status)},
                                 {"cause", tensor.cause},
                                 {"error", tensor.error},
                                 {"limit", tensor.limit},
                                 {"expert_errors", tensor.expert_errors},
                                 {"failed_experts", tensor.failed_experts}});
  }
  return object;
}

}  // namespace

std::string report_json(const VerifyReport& report) {
  nlohmann::json object = convert::totals_json(report.totals);
  object["failed"] = report.failed;
  for (const VerifiedFile& file : report.files) object["files"].push_back(file_report_json(file));
  return convert::json_text(object);
}

}  // namespace togguf::verify
