#include "tools/release/side_files.h"

#include <algorithm>

#include "evaluate/score/chart.h"
#include "io/os/file.h"
#include "tools/release/card.h"
#include "tools/release/command.h"

namespace togguf::tools {
namespace {

constexpr std::string_view kSumsName = "SHA256SUMS";
constexpr uint64_t kMaxSideFileBytes = 16 << 20;

std::optional<std::string> edited_template(const ReleaseRecord& record) {
  const auto edit = std::ranges::find_if(record.edits, [](const auto& item) { return item.chat_template.has_value(); });
  return edit == record.edits.end() ? std::nullopt : edit->chat_template;
}

std::string sums_text(const ReleaseRecord& record) {
  std::vector<ReleasedFile> files;
  for (const RecordedModel& item : record.models) {
    if (item.model.left_out_for.empty()) files.insert(files.end(), item.model.files.begin(), item.model.files.end());
  }
  if (record.projector) files.push_back(record.projector->model.files.at(0));
  if (record.imatrix) files.push_back(*record.imatrix);
  std::ranges::sort(files, {}, &ReleasedFile::path);
  std::string text;
  for (const ReleasedFile& file : files) text += fmt::format("{}  {}\n", file.sha256, file.path.string());
  return text;
}

std::string chart_text(const ReleaseRecord& record) {
  ScoreReport report = {.chunks = record.method.score_chunks, .chunk_tokens = record.method.chunk_tokens};
  for (const auto& [choice, model, made_sha256] : record.models) {
    if (!model.left_out_for.empty() || !model.quality) continue;
    report.files.push_back({.path = model.files.at(0).path,
                            .type = model.type,
                            .bytes = model.bytes,
                            .bits_per_weight = model.bits_per_weight,
                            .divergence = {.mean = model.quality->divergence, .error = model.quality->error}});
  }
  return evaluate::chart_svg(report);
}

std::string card_for(const Path& folder, const ReleaseRecord& record) {
  if (!exists(folder / kCardName)) return card_text(record);
  const std::string card = io::read_text(folder / kCardName, kMaxSideFileBytes);
  const std::optional<ReleaseRecord> earlier = read_record(folder);
  return earlier && card == card_text(*earlier) ? card_text(record) : renewed_card(card, record);
}

void write_if_changed(const Path& path, const std::string& text) {
  if (!exists(path) || file_size(path) != text.size() || io::read_file(path, text.size()) != text) {
    io::replace_file(path, text);
  }
}

}  // namespace

void require_own_side_files(const Path& folder, const io::OutputGuard& guard) {
  if (!is_directory(folder)) return;
  const io::InputLog::Pause looking_at_outputs;
  const bool has_card = exists(folder / kCardName);
  if (has_card && !is_own_card(io::read_text(folder / kCardName, kMaxSideFileBytes))) {
    throw InputError(Code{"foreign-file"}, folder / kCardName,
                     "lacks the marks of a card that togguf wrote, and would be replaced; move it away");
  }
  for (const std::string_view name : {kCardName, kChartName, kSumsName, kRecordName}) {
    guard.require_unread(folder / name);
    if (!has_card && !exists(folder / kRecordName) && exists(folder / name)) {
      throw InputError(Code{"foreign-file"}, folder / name,
                       "is not from a release, and would be replaced; move it away");
    }
  }
}

std::vector<Path> side_file_names(const ReleaseRecord& record) {
  std::vector<Path> names = {kSumsName, kRecordName};
  if (record.method.unscored_because.empty()) names.emplace_back(kChartName);
  if (edited_template(record)) names.emplace_back(kTemplateName);
  names.emplace_back(kCardName);
  return names;
}

void withdraw_checksums(const Path& folder) { io::remove_file(folder / kSumsName); }

// The card comes first, since it marks the others as togguf's, and the record last, since it tells how the card was.
void write_side_files(const Path& folder, const ReleaseRecord& record) {
  write_if_changed(folder / kCardName, card_for(folder, record));
  write_if_changed(folder / kSumsName, sums_text(record));
  if (record.method.unscored_because.empty()) {
    write_if_changed(folder / kChartName, chart_text(record));
  } else {
    io::remove_file(folder / kChartName);
  }
  if (const auto text = edited_template(record)) write_if_changed(folder / kTemplateName, *text);
  write_if_changed(folder / kRecordName, record_text(record));
}

}  // namespace togguf::tools
