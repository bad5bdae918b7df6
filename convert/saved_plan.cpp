#include "convert/saved_plan.h"

#include <algorithm>

#include "base/text.h"
#include "convert/side_file.h"
#include "io/store/hub_cache.h"

namespace togguf::convert {
namespace {

std::unique_ptr<io::Excerpts> excerpts_for(const ConvertOptions& options) {
  if (!options.plan && !options.save_plan) return nullptr;
  if (options.plan && options.save_plan) throw UsageError("a plan cannot be both saved and used");
  if (options.plan && (options.quantize.fit || !options.fits.empty()))
    throw UsageError(Code{"plan-with-fit"}, "a fit reads from every shard");
  if (io::is_remote(options.source)) {
    throw UsageError("a saved plan is for local files; from a server, a part reads only what it needs anyway");
  }
  const Path source = io::locate_source(options.source);
  return options.plan ? std::make_unique<io::Excerpts>(source, *options.plan) : std::make_unique<io::Excerpts>(source);
}

}  // namespace

SavedPlan::SavedPlan(const ConvertOptions& options)
    : options_(options), excerpts_(excerpts_for(options)), use_(excerpts_.get()) {}

void SavedPlan::finish(pipeline::Plan& plan, std::span<const Path> shards, const io::OutputGuard& guard) const {
  if (const auto& path = options_.save_plan) {
    const auto is_same = [&](const Path& other) {
      return weakly_canonical(absolute(other)) == weakly_canonical(absolute(*path));
    };
    if (std::ranges::any_of(plan.files, is_same, &pipeline::PlannedFile::path)) {
      throw UsageError(Code{"output-is-input"}, "the plan {} is also an output", path->string());
    }
    SideFile{.path = *path, .own_start = io::Excerpts::kStart}.write(excerpts_->encode(), guard);
  }
  if (!options_.plan) return;
  plan.lacks_shards = std::erase_if(plan.inputs, [&](const auto& input) {
                        return excerpts_->has(input->path) && !std::ranges::binary_search(shards, input->path);
                      }) > 0;
  if (options_.dry_run) return;
  std::vector<std::string> faults;
  for (const Path& shard : shards) {
    if (const auto fault = excerpts_->mismatch(shard)) faults.push_back(shard.filename().string() + " " + *fault);
  }
  if (faults.empty()) return;
  throw InputError(Code{"shards-needed"}, plan.source, "part {} needs {} shards as {} describes them, but {}",
                   options_.part.index + 1, shards.size(), options_.plan->string(), join(faults));
}

}  // namespace togguf::convert
