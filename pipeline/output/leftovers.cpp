#include "pipeline/output/leftovers.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "pipeline/output/output_names.h"

namespace togguf::pipeline {
namespace {

std::set<Path> wholes_of(const Plan& plan, std::span<const size_t> files) {
  std::set<Path> wholes;
  for (const size_t file : files) wholes.insert(plan.files[file].whole);
  return wholes;
}

std::set<Path> neighbours_of(const Path& whole) {
  std::set<Path> paths;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(io::folder_of(whole), unreadable)) {
    paths.insert(whole.parent_path() / entry.path().filename());
  }
  return paths;
}

std::set<Path> with_names_like(std::set<Path> paths, const std::string& pattern) {
  const RE2 expression(pattern, RE2::Latin1);
  std::erase_if(paths, [&](const Path& path) { return !RE2::FullMatch(path.filename().string(), expression); });
  return paths;
}

std::set<Path> checksum_lists_among(const std::set<Path>& paths, const Path& whole) {
  return with_names_like(paths, RE2::QuoteMeta(whole.filename().string()) + R"((\.part-\d+-of-\d+)?\.sha256)");
}

std::string first_names(const std::set<Path>& paths) {
  constexpr size_t kMostNames = 5;
  std::vector<std::string> names;
  for (const Path& path : paths) {
    if (names.size() < kMostNames) names.push_back(path.filename());
  }
  return join(names) + (paths.size() > names.size() ? fmt::format(" and {} more", paths.size() - names.size()) : "");
}

bool is_input_of(const Plan& plan, const Path& path) {
  std::error_code missing;
  return std::ranges::any_of(
      plan.inputs, [&](const auto& input) { return input->path == path || equivalent(input->path, path, missing); });
}

Notices stale_lists_notice(const std::set<Path>& stale) {
  if (stale.empty()) return {};
  return {{"stale-checksum", fmt::format("the checksums in {} are of an earlier run's files", first_names(stale))}};
}

}  // namespace

Notices name_leftover_objects(const Plan& plan, const Path& whole, const std::set<Path>& objects) {
  const Path stem = whole.extension() == ".gguf" ? whole.stem() : whole.filename();
  std::set<Path> leftovers =
      with_names_like(objects, fmt::format(R"(({}|{}-\d{{5}}-of-\d{{5}}\.gguf)(\.partial)?)",
                                           RE2::QuoteMeta(whole.filename().string()), RE2::QuoteMeta(stem.string())));
  for (const PlannedFile& file : plan.files) {
    leftovers.erase(file.path);
    leftovers.erase(OutputNames(file.path).partial);
  }
  std::erase_if(leftovers, [&](const Path& path) { return is_input_of(plan, path); });
  if (leftovers.empty()) return {};
  return {
      {"leftover-outputs", fmt::format("{}: an earlier run, split another way, left {}; remove what you no longer need",
                                       io::folder_of(whole).string(), first_names(leftovers))}};
}

Notices name_leftover_outputs(const Plan& plan, std::span<const size_t> files) {
  Notices notices;
  for (const Path& whole : wholes_of(plan, files)) {
    for (Notice& notice : name_leftover_objects(plan, whole, neighbours_of(whole)))
      notices.push_back(std::move(notice));
  }
  return notices;
}

Notices name_stale_lists(const Path& whole, const std::set<Path>& objects) {
  return stale_lists_notice(checksum_lists_among(objects, whole));
}

Notices name_stale_checksums(const Plan& plan, std::span<const size_t> files, std::span<const Path> fresh_lists) {
  constexpr uint64_t kMaxListBytes = 32 << 20;
  std::set<Path> stale;
  for (const Path& whole : wholes_of(plan, files)) {
    for (const Path& list : checksum_lists_among(neighbours_of(whole), whole)) {
      std::error_code unreadable;
      if (std::ranges::count(fresh_lists, list) > 0 || file_size(list, unreadable) > kMaxListBytes) continue;
      // Another part's list names that part's files alone.
      const std::string text = io::read_file(list, kMaxListBytes);
      const auto names = [&](const PlannedFile& file) { return text.find(file.path.filename().string()) != text.npos; };
      const bool is_another_parts = std::ranges::any_of(plan.files, names) &&
                                    std::ranges::none_of(files, [&](size_t file) { return names(plan.files[file]); });
      if (!is_another_parts) stale.insert(list);
    }
  }
  return stale_lists_notice(stale);
}

}  // namespace togguf::pipeline
