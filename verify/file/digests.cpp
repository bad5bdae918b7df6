#include "verify/file/digests.h"

#include <oneapi/tbb/parallel_for_each.h>
#include <oneapi/tbb/task_arena.h>

#include "io/os/machine.h"
#include "io/store/blob_digest.h"
#include "io/store/checksum_lists.h"

namespace togguf::verify {
namespace {

struct StatedDigest {
  Path file;
  std::string digest;
  std::optional<Path> list;  // none for a blob's name
  bool holds = false;
};

std::vector<StatedDigest> stated_digests(const std::set<Path>& files) {
  std::vector<StatedDigest> stated;
  for (const Path& file : files) {
    std::set<std::string> seen;
    if (auto digest = io::digest_in_name(file)) stated.push_back({file, *seen.insert(*std::move(digest)).first});
    for (const io::ListedDigest& listed : io::listed_digests(file)) {
      if (seen.insert(listed.digest).second) stated.push_back({file, listed.digest, listed.list});
    }
  }
  return stated;
}

bool is_editable_text(const Path& file) {
  return file.extension() == ".json" || file.extension() == ".jinja" || file.extension() == ".md";
}

}  // namespace

void check_digests(const std::set<Path>& files, const pipeline::StreamOptions& options, Layer& layer,
                   FileReport& report) {
  std::vector<StatedDigest> stated = stated_digests(files);
  if (stated.empty()) return;
  layer.check("digests", [&] {
    tbb::task_arena(static_cast<int>(options.threads > 0 ? options.threads : io::usable_cores())).execute([&] {
      tbb::parallel_for_each(stated, [&](StatedDigest& item) {
        item.holds = io::has_digest(item.file, item.digest, [&] { options.throw_if_stopped(); });
      });
    });
    std::vector<std::string> faults;
    for (const StatedDigest& item : stated) {
      report.bytes_read += file_size(item.file);
      if (item.holds) continue;
      Notice notice = io::changed_blob_notice(item.file);
      if (item.list)
        notice = {"stale-checksum",
                  fmt::format("{} does not have the SHA-256 that {} lists", item.file.string(), item.list->string())};
      if (is_editable_text(item.file)) {
        report.notices.push_back(std::move(notice));
      } else {
        faults.push_back(std::move(notice.text));
      }
    }
    if (!faults.empty()) throw Error(Code{"wrong-digest"}, "{}", first_of(faults));
    return fmt::format("{} of {} stated hashes hold", std::ranges::count(stated, true, &StatedDigest::holds),
                       stated.size());
  });
}

}  // namespace togguf::verify
