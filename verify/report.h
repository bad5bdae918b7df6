#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "verify/source/source_comparison.h"

namespace togguf::verify {

// The first few of a list that may be long: "a; b; c; and 7 more".
inline std::string first_of(const std::vector<std::string>& items) {
  constexpr size_t kShown = 3;
  if (items.size() <= kShown) return join(items, "; ");
  return fmt::format("{}; and {} more", join({items.begin(), items.begin() + kShown}, "; "), items.size() - kShown);
}

// The code of a skip that leaves nothing unchecked, such as serving for an embedding model.
inline constexpr const char* kNotApplicable = "not-applicable";

struct Layer {
  std::string_view name;
  std::vector<Check> checks;

  // Passed only if every check was made and passed.
  Status status() const {
    return checks.empty() ? Status::skipped : std::ranges::min(checks, {}, &Check::status).status;
  }
  bool failed() const { return status() == Status::failed; }

  void skip(std::string check, std::string reason, std::string code = "") {
    checks.push_back({std::move(check), Status::skipped, std::move(reason), std::move(code)});
  }

  // `action` returns what it found, or throws the cause of a failure. Returns whether it passed.
  template <typename Action>
  bool check(std::string check, const Action& action) {
    try {
      std::string found = action();
      checks.push_back({std::move(check), Status::passed, std::move(found)});
      return true;
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      checks.push_back({std::move(check), Status::failed, error.what(), error.code()});
      return false;
    }
  }
};

struct FileReport {
  Path file;
  Layer format{"format"};
  Layer graph{"graph"};
  Layer dispatch{"dispatch"};
  Layer cross_load{"cross-load"};
  Layer serving{"serving"};
  std::optional<Layer> source;  // with --source
  std::optional<SourceComparison> comparison;
  std::vector<RuntimeAttempt> attempts;  // one for each runtime, if any was tried
  std::optional<TokenRates> rates;
  uint64_t bytes_read = 0;
  Notices notices;

  std::vector<const Layer*> layers() const {
    std::vector<const Layer*> all = {&format, &graph, &dispatch, &cross_load, &serving};
    if (source) all.push_back(&*source);
    return all;
  }
  bool failed() const { return std::ranges::any_of(layers(), &Layer::failed); }
};

}  // namespace togguf::verify
