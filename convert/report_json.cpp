#include "convert/report_json.h"

#include <nlohmann/json.hpp>

namespace togguf::convert {
namespace {

nlohmann::json output_json(const ConvertedFile& file, bool with_tensors) {
  nlohmann::json output = {{"path", file.path.string()}, {"type", file.type}, {"bytes", file.bytes}};
  if (file.oldest_llama_cpp) output["oldest_llama_cpp"] = *file.oldest_llama_cpp;
  if (file.waiting) output["waiting"] = true;
  if (!with_tensors) return output;
  nlohmann::json& tensors = output["tensors"] = nlohmann::json::array();
  for (const ConvertedTensor& tensor : file.tensors) {
    tensors.push_back({{"name", tensor.name}, {"shape", tensor.shape}, {"type", tensor.type}, {"bytes", tensor.bytes}});
  }
  return output;
}

nlohmann::json parts_json(const ConvertReport& report) {
  nlohmann::json parts = nlohmann::json::array();
  for (const PartShare& share : report.parts) {
    std::vector<std::string> paths;
    paths.reserve(share.files.size());
    for (const size_t file : share.files) paths.push_back(report.files[file].path);
    parts.push_back({{"part", parts.size() + 1},
                     {"outputs", paths},
                     {"shards", std::vector<std::string>(share.shards.begin(), share.shards.end())},
                     {"bytes_read", share.bytes_read},
                     {"bytes_written", share.bytes_written}});
  }
  return parts;
}

}  // namespace

nlohmann::json totals_json(const RunTotals& totals) {
  return {{"seconds", totals.seconds},
          {"bytes_read", totals.bytes_read},
          {"bytes_written", totals.bytes_written},
          {"bytes_resumed", totals.bytes_resumed}};
}

void add_notices(nlohmann::json& object, const char* key, const Notices& notices) {
  object[key] = object["notice_codes"] = nlohmann::json::array();
  for (const Notice& notice : notices) {
    object[key].push_back(notice.text);
    object["notice_codes"].push_back(notice.code);
  }
}

std::string json_text(const nlohmann::json& object) {
  return object.dump(2, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::string report_json(const ConvertReport& report) {
  nlohmann::json object = totals_json(report.totals);
  object.update({{"peak_memory", report.peak_memory},
                 {"dry_run", !report.stream},
                 {"part", report.part.index + 1},
                 {"parts", parts_json(report)},
                 {"outputs", nlohmann::json::array()}});
  add_notices(object, "notices", report.notices);
  for (const size_t file : report.share().files) {
    object["outputs"].push_back(output_json(report.files[file], /*with_tensors=*/!report.stream));
  }
  if (!report.fitted_rules.empty()) object["fitted_rules"] = report.fitted_rules;
  if (report.planned_memory) object["planned_memory"] = *report.planned_memory;
  if (const auto& stream = report.stream) {
    object.update({{"threads", stream->threads},
                   {"reader", stream->reader},
                   {"io_uring", stream->io_uring},
                   {"limit", stream->limit}});
  }
  return json_text(object);
}

}  // namespace togguf::convert
