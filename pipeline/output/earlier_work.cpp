#include "pipeline/output/earlier_work.h"

#include <atomic>
#include <cerrno>

#include "pipeline/jobs/conversion_jobs.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {
namespace {

constexpr std::string_view kMadeAnotherWay = "it was made with other options, other tensors or another build of togguf";

void find_partial_work(const Plan& plan, size_t file, FoundWork& found) {
  const PlannedFile& planned = plan.files[file];
  const OutputNames names(planned.path);
  if (!std::filesystem::exists(names.journal) || !std::filesystem::exists(names.partial)) return;
  const std::optional<Journal> journal = names.read_journal();
  if (journal && journal->fingerprint != resume_fingerprint(plan, file)) {
    found.why_unusable = kMadeAnotherWay;
    return;
  }
  const io::File partial = io::File::open_to_read(names.partial);
  const std::string header = partial.size() >= planned.size ? partial.read_at(0, planned.header.size()) : "";
  if (!journal || !header.ends_with(std::string_view(planned.header).substr(io::kGgufMagic.size()))) {
    found.why_unusable = "its journal or partial file is damaged, or from another version";
    return;
  }
  const bool is_whole = journal->sealed_ns && header == planned.header && partial.size() == planned.size;
  found.progress = is_whole ? Progress::waiting : Progress::begun;
  found.journal = *journal;
}

void find_named_work(const Plan& plan, size_t file, FoundWork& found) {
  const PlannedFile& planned = plan.files[file];
  found.name_is_taken = std::filesystem::exists(planned.path);
  if (!found.name_is_taken) return;
  const io::File named = io::File::open_to_read(planned.path);
  found.name_has_planned_header =
      named.size() == planned.size && named.read_at(0, planned.header.size()) == planned.header;
  if (!found.name_has_planned_header || found.progress != Progress::none) return;
  const std::optional<Journal> receipt = OutputNames(planned.path).read_receipt();
  if (!receipt) {
    found.why_unusable = "it has been copied or changed, so nothing shows which weights it was made from";
  } else if (receipt->fingerprint != resume_fingerprint(plan, file)) {
    found.why_unusable = kMadeAnotherWay;
  } else {
    found.progress = Progress::named;
    found.journal = *receipt;
  }
}

// The jobs behind what the journals list, of which only the digests are taken.
class SourceDigests final : public Workload {
 public:
  SourceDigests(const Plan& plan, const std::map<size_t, Journal>& journals)
      : plan_(plan),
        jobs_(plan,
              [&journals](size_t file, uint64_t first, uint64_t end) {
                return journals.contains(file) && journals.at(file).written.touches(first, end);
              }),
        sums_(plan.files.size()) {}

  size_t job_count() const override { return jobs_.jobs().size(); }
  JobNeeds needs(size_t job) const override { return {.reads = job_ranges(jobs_.jobs()[job])}; }

  std::vector<Write> compute(size_t index, std::span<const std::byte* const> reads, std::byte* /*buffer*/) override {
    const Job& job = jobs_.jobs()[index];
    TaskDigests digests(plan_, job, reads);
    for (size_t task = 0; task < job.size(); ++task) digests.add_share(task, 0, job[task].count);
    for (const auto& [task, placement] : jobs_.outputs_of(job).entries) sums_[placement.file] += digests.of(task);
    return {};
  }

  uint64_t sum(size_t file) const { return sums_[file]; }

 private:
  const Plan& plan_;
  const ConversionJobs jobs_;
  std::vector<std::atomic<uint64_t>> sums_;
};

}  // namespace

FoundWork find_work(const Plan& plan, size_t file, Receipt receipt) {
  FoundWork found;
  try {
    find_partial_work(plan, file, found);
  } catch (const SystemError& error) {
    if (error.number() != ENOENT) throw;  // another part has just given the file its name
  }
  try {
    if (receipt == Receipt::kept) find_named_work(plan, file, found);
  } catch (const SystemError& error) {
    if (error.number() != ENOENT) throw;  // another part's program has just moved it away
    found.name_is_taken = found.name_has_planned_header = false;
  }
  return found;
}

Journal blank_journal(const Plan& plan, size_t file) {
  return {.fingerprint = resume_fingerprint(plan, file),
          .stamp = source_stamp(plan, file).text,
          .place = source_place(plan)};
}

SourceCheck check_against_source(const Plan& plan, const std::map<size_t, Journal>& journals,
                                 const StreamOptions& options) {
  if (journals.empty()) return {};
  SourceDigests digests(plan, journals);
  SourceCheck check = {.bytes_read = stream(digests, options).bytes_read};
  for (const auto& [file, journal] : journals) {
    if (digests.sum(file) != journal.digest) check.outdated_files.insert(file);
  }
  return check;
}

InputError changed_meanwhile(const Path& output) {
  return {Code{"output-busy"}, output, "another togguf has worked on this file meanwhile; run again"};
}

std::string first_and_count(const std::vector<Path>& paths) {
  return paths[0].string() + (paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "");
}

}  // namespace togguf::pipeline
