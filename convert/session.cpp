#include "convert/session.h"

namespace togguf::convert {

Session::Session(const Observer& observer, const Resources& resources) : observer_(observer), resources_(resources) {
  constexpr unsigned kMostThreads = 1024;
  if (resources.threads > kMostThreads) {
    throw UsageError("{} threads are above the limit of {}", resources.threads, kMostThreads);
  }
}

void Session::announce(const Notices& notices, Notices& kept) const {
  for (const Notice& notice : notices) {
    if (observer_.on_notice) observer_.on_notice(notice);
    kept.push_back(notice);
  }
}

void Session::announce_fitted(const std::vector<std::string>& rules) const {
  if (!observer_.on_fitted_rule) return;
  for (const std::string& rule : rules) observer_.on_fitted_rule(rule);
}

void Session::step(std::string_view name) const {
  if (observer_.on_step) observer_.on_step(name);
}

pipeline::StreamOptions Session::quiet_stream() const {
  return {.threads = resources_.threads, .memory = resources_.memory, .io = resources_.io, .stop = observer_.stop};
}

pipeline::StreamOptions Session::stream() const {
  pipeline::StreamOptions options = quiet_stream();
  options.on_progress = observer_.on_progress;
  return options;
}

void Session::run_resumably(const std::function<void(const pipeline::StreamOptions&)>& work) const {
  step("converting");
  try {
    work(stream());
  } catch (const Interrupted& interruption) {
    throw interruption.with({"interrupted-resumable"});
  }
}

StreamFacts facts_of(const pipeline::StreamReport& stream) {
  return {stream.threads, std::string(stream.reader), stream.used_ring, std::string(name_of(stream.limit))};
}

}  // namespace togguf::convert
