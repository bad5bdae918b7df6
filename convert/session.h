#pragma once

#include <functional>

#include "base/stopwatch.h"
#include "io/store/http/retry.h"
#include "pipeline/stream/stream.h"
#include "togguf/run.h"

namespace togguf::convert {

// One call of the API, as its caller follows it. The observer must outlive it.
class Session {
 public:
  // Refuses resources beyond their limits.
  explicit Session(const Observer& observer, const Resources& resources = {});

  // Tells the observer, and adds them to `kept`.
  void announce(const Notices& notices, Notices& kept) const;
  void announce_fitted(const std::vector<std::string>& rules) const;
  void step(std::string_view name) const;

  pipeline::StreamOptions stream() const;
  // Stops when asked to, but reports no progress.
  pipeline::StreamOptions quiet_stream() const;
  // Runs work that a journal keeps, which the code of an interruption then says.
  void run_resumably(const std::function<void(const pipeline::StreamOptions&)>& work) const;

  double seconds() const { return stopwatch_.seconds(); }

 private:
  const Observer& observer_;
  Resources resources_;
  Stopwatch stopwatch_;
  io::http::StopScope requests_stop_{observer_.stop};
};

StreamFacts facts_of(const pipeline::StreamReport& stream);

}  // namespace togguf::convert
