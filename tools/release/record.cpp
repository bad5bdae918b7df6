#include "tools/release/record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "convert/report_json.h"
#include "io/os/file.h"

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& object, const std::optional<T>& value) { object = value ? json(*value) : json(); }
  static void from_json(const json& object, std::optional<T>& value) {
    value = object.is_null() ? std::nullopt : std::optional(object.get<T>());
  }
};

namespace togguf {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReleasedFile, path, bytes, sha256)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReleasedQuality, divergence, error, percentile_99, worst_chunk, perplexity,
                                   top_token_agreement)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReleasedModel, type, files, bytes, bits_per_weight, verdict, quality, left_out_for)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReleaseEstimate, folder_bytes, work_bytes, calibrate_seconds, convert_seconds,
                                   score_seconds)

namespace tools {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RungChoice, type, fit_bytes, fit_bits, variant, rules)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedModel, choice, model, made_sha256)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedEdit, set, unset, chat_template)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedSource, name, repository, commit, argument, is_merged, license, tags,
                                   languages)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedMethod, version, options, importance, unscored_because, score_chunks,
                                   chunk_tokens, source_perplexity, oldest_llama_cpp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReleaseRecord, source, method, models, projector, imatrix, edits, being_edited)

namespace {

constexpr int kRecordVersion = 1;
constexpr uint64_t kMaxRecordBytes = 16 << 20;

// A release may have been downloaded, and its files are edited and removed.
void require_inside(const Path& record, const ReleasedFile& file) {
  const bool climbs = std::ranges::any_of(file.path, [](const Path& part) { return part == ".."; });
  if (file.path.is_absolute() || climbs || file.path.extension() != ".gguf" ||
      file.path.string().find_first_of("\\\r\n") != std::string::npos) {
    throw InputError(record, "names {}, which is no GGUF within its folder", file.path.string());
  }
}

void check_recorded_files(const Path& path, const ReleaseRecord& record) {
  std::vector<RecordedModel> all = record.models;
  if (record.projector) all.push_back(*record.projector);
  for (const RecordedModel& item : all) {
    if (item.model.files.empty()) throw InputError(path, "names no file of {}", item.model.type);
    for (const ReleasedFile& file : item.model.files) require_inside(path, file);
  }
  if (record.imatrix) require_inside(path, *record.imatrix);
}

}  // namespace

std::optional<ReleaseRecord> read_record(const Path& folder) {
  const Path path = folder / kRecordName;
  if (!exists(path)) return std::nullopt;
  try {
    const nlohmann::json object = nlohmann::json::parse(io::read_text(path, kMaxRecordBytes));
    if (object.at("togguf_release").get<int>() != kRecordVersion) throw InputError(path, "is from a later togguf");
    auto record = object.get<ReleaseRecord>();
    check_recorded_files(path, record);
    return record;
  } catch (const nlohmann::json::exception& error) {
    throw InputError(path, "is not the record of a release: {}", error.what());
  }
}

std::string record_text(const ReleaseRecord& record) {
  nlohmann::json object = record;
  object["togguf_release"] = kRecordVersion;
  return convert::json_text(object) + "\n";
}

nlohmann::json quality_json(const ReleasedQuality& quality) { return quality; }
ReleasedQuality quality_from(const nlohmann::json& object) { return object.get<ReleasedQuality>(); }

std::string report_json(const ReleaseReport& report) {
  nlohmann::json object = convert::totals_json(report.totals);
  object.update({{"folder", report.folder},
                 {"models", report.models},
                 {"projector", report.projector},
                 {"other_files", report.other_files},
                 {"finished", report.finished},
                 {"estimate", report.estimate}});
  convert::add_notices(object, "notices", report.notices);
  return convert::json_text(object);
}

}  // namespace tools
}  // namespace togguf
