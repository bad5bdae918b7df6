#include "pipeline/plan/ladder_notices.h"

#include <algorithm>

#include "base/text.h"

namespace togguf::pipeline {

void LadderNotices::add(const Path& output, const Notices& notices) {
  ++output_count_;
  for (const Notice& notice : notices) {
    auto found = std::ranges::find_if(shared_, [&](const Shared& each) { return each.notice == notice; });
    if (found == shared_.end()) found = shared_.insert(found, Shared{.notice = notice});
    if (std::ranges::count(found->outputs, output.string()) == 0) found->outputs.push_back(output.string());
  }
}

void LadderNotices::report(Notices& notices) const {
  for (const auto& [notice, outputs] : shared_) {
    notices.push_back({notice.code, output_count_ > 1 ? join(outputs) + ": " + notice.text : notice.text});
  }
}

}  // namespace togguf::pipeline
