#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "base/error.h"
#include "togguf/release.h"

// release.json: all that a release's card, chart and checksums are made from.
namespace togguf::tools {

inline constexpr std::string_view kRecordName = "release.json";

// One of a type, a size to fit, and a variant.
struct RungChoice {
  std::string type;
  uint64_t fit_bytes = 0;
  double fit_bits = 0;
  std::string variant;
  std::vector<std::string> rules;

  bool operator==(const RungChoice&) const = default;
};

struct RecordedModel {
  RungChoice choice;
  ReleasedModel model;
  std::string made_sha256;  // of the first file, before any edit
};

struct RecordedEdit {
  std::vector<std::string> set;
  std::vector<std::string> unset;
  std::optional<std::string> chat_template;

  bool operator==(const RecordedEdit&) const = default;
};

// What the card says of the source. Any of it may be empty, and none of it is to be trusted.
struct RecordedSource {
  std::string name;
  std::string repository;
  std::string commit;
  std::string argument;  // for the command that remakes the files
  bool is_merged = false;
  std::map<std::string, std::string> license;  // by the Hub's field
  std::vector<std::string> tags;
  std::vector<std::string> languages;
};

struct RecordedMethod {
  std::string version;
  std::vector<std::string> options;  // the command's further words
  std::string importance;            // where the importance matrix is from; empty without one
  std::string unscored_because;
  uint64_t score_chunks = 0;
  uint64_t chunk_tokens = 0;
  double source_perplexity = 0;
  uint32_t oldest_llama_cpp = 0;
};

struct ReleaseRecord {
  RecordedSource source;
  RecordedMethod method;
  std::vector<RecordedModel> models;  // largest first
  std::optional<RecordedModel> projector;
  std::optional<ReleasedFile> imatrix;
  std::vector<RecordedEdit> edits;  // made since, in order
  std::string being_edited;         // a file whose checksum may be out of date
};

// Nothing if the folder has none.
std::optional<ReleaseRecord> read_record(const Path& folder);
std::string record_text(const ReleaseRecord& record);

nlohmann::json quality_json(const ReleasedQuality& quality);
ReleasedQuality quality_from(const nlohmann::json& object);
std::string report_json(const ReleaseReport& report);

}  // namespace togguf::tools
