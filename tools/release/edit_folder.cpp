#include "tools/release/edit_folder.h"

#include <algorithm>

#include "convert/session.h"
#include "io/gguf/metadata_edits.h"
#include "io/gguf/model_files.h"
#include "io/os/lock.h"
#include "io/store/file_digest.h"
#include "tools/edit/gguf_edit.h"
#include "tools/release/side_files.h"

namespace togguf::tools {
namespace {

void add_edited_file(EditReport& folder, EditReport file, const convert::Session& session) {
  session.announce(file.notices, folder.notices);
  folder.way = std::max(folder.way, file.way);
  folder.totals.bytes_written += file.totals.bytes_written;
  folder.files.push_back(std::move(file));
}

// The folder holds one template, so only the last edit that sets one keeps it.
void record_edit(std::vector<RecordedEdit>& edits, const RecordedEdit& edit) {
  if (edit == RecordedEdit() || (!edits.empty() && edits.back() == edit)) return;
  for (RecordedEdit& earlier : edits) {
    if (edit.chat_template) earlier.chat_template.reset();
  }
  std::erase(edits, RecordedEdit());
  edits.push_back(edit);
}

void edit_release(const Path& folder, ReleaseRecord& record, const RecordedEdit& edit, const convert::Session& session,
                  EditReport& report) {
  require_own_side_files(folder, {});
  const auto is_kept = [](const RecordedModel& item) { return item.model.left_out_for.empty(); };
  // So that a new checksum never vouches for older damage.
  for (const RecordedModel& item : record.models) {
    const ReleasedFile& file = item.model.files[0];
    if (!is_kept(item) || file.path == record.being_edited) continue;
    if (io::sha256_of_file(folder / file.path) != file.sha256) {
      throw InputError(Code{"release-changed"}, folder / file.path,
                       "is not the file that was released; make the release again");
    }
  }
  // The file that an interruption left goes first, since only one can be marked.
  std::vector<RecordedModel*> order;
  for (RecordedModel& item : record.models) {
    if (is_kept(item))
      order.insert(item.model.files[0].path == record.being_edited ? order.begin() : order.end(), &item);
  }
  for (RecordedModel* item : order) {
    ReleasedFile& file = item->model.files[0];
    record.being_edited = file.path;
    write_side_files(folder, record);
    add_edited_file(report, apply_recorded_edit(folder / file.path, edit), session);
    item->model.bytes += file_size(folder / file.path) - file.bytes;
    file = {file.path, file_size(folder / file.path), io::sha256_of_file(folder / file.path)};
  }
  record.being_edited.clear();
  record_edit(record.edits, edit);
  write_side_files(folder, record);
}

}  // namespace

EditReport apply_recorded_edit(const Path& file, const RecordedEdit& edit) {
  EditReport report = edit_gguf(
      {.file = file, .edits = {.set = edit.set, .unset = edit.unset, .chat_template_text = edit.chat_template}}, {});
  std::erase_if(report.notices, [](const Notice& notice) {
    return notice.code == "stale-checksum" && notice.text.find("SHA256SUMS no longer") != std::string::npos;
  });
  return report;
}

EditReport edit_folder(const EditOptions& options, const Observer& observer) {
  if (options.output) throw UsageError("a folder's files are edited where they are, not copied");
  const convert::Session session(observer);
  const Path& folder = options.file;
  const MetadataEdits edits = io::with_template_read(options.edits);
  const io::Lock lock(folder / kRecordName);
  EditReport report = {.file = folder};
  if (std::optional<ReleaseRecord> record = read_record(folder)) {
    edit_release(folder, *record, {edits.set, edits.unset, edits.chat_template_text}, session, report);
  } else {
    for (const Path& file : io::models_in_folder(folder, io::Projectors::left_out)) {
      add_edited_file(report, edit_gguf({.file = file, .edits = edits}, {}), session);
    }
  }
  report.totals.seconds = session.seconds();
  return report;
}

}  // namespace togguf::tools
