#include "cli/events.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <ctime>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/hints.h"
#include "togguf/retry.h"

namespace togguf::cli {
namespace {

std::atomic<bool> events_are_wanted = false;

std::string utc_now() {
  timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm parts = {};
  std::array<char, 32> text = {};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
  return fmt::format("{}.{:03}Z", text.data(), now.tv_nsec / 1'000'000);
}

// In ASCII, so that no name from a file can drive a terminal or forge a line.
void emit_event(const char* name, const nlohmann::ordered_json& fields) {
  static std::mutex in_order;
  const std::lock_guard lock(in_order);
  nlohmann::ordered_json event = {{"time", utc_now()}, {"event", name}};
  event.update(fields);
  std::fflush(stdout);
  std::fputs((event.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n").c_str(), stderr);
}

const char* name_of_kind(ErrorKind kind) {
  constexpr std::array kNames = {"usage", "input", "system", "interrupted"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace

void choose_progress(std::span<const std::string> arguments) {
  events_are_wanted = false;
  for (size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    const bool follows_the_flag = i > 0 && arguments[i - 1] == "--progress";
    if (arguments[i] == (follows_the_flag ? "json" : "--progress=json")) events_are_wanted = true;
  }
}

void set_progress(const std::string& mode) {
  if (mode != "auto" && mode != "json") throw UsageError("'{}' is not auto or json", mode);
  events_are_wanted = mode == "json";
}

bool wants_events() { return events_are_wanted; }

void emit_step(std::string_view step) { emit_event("step", {{"step", step}}); }

void emit_progress(std::string_view step, uint64_t done, uint64_t total, double seconds) {
  emit_event("progress", {{"step", step}, {"done", done}, {"total", total}, {"seconds", seconds}});
}

void emit_notice(const Notice& notice) {
  emit_event("notice", {{"code", notice.code}, {"text", with_hint(notice.code, notice.text)}});
}

void emit_message(std::string_view text) { emit_event("message", {{"text", text}}); }

void emit_file(const FinishedFile& file) {
  nlohmann::ordered_json fields = {
      {"path", file.path.string()}, {"type", file.type}, {"bytes", file.bytes}, {"earlier", file.is_earlier}};
  if (!file.sha256.empty()) fields["sha256"] = file.sha256;
  if (!file.program_output.empty()) fields["output"] = file.program_output;
  emit_event("file", fields);
}

void emit_error(const Failure& failure) {
  emit_event("error", {{"code", failure.code()},
                       {"kind", name_of_kind(failure.kind())},
                       {"retry", retry_may_help(failure)},
                       {"text", with_hint(failure.code(), failure.what())}});
}

void emit_done() { emit_event("done", nlohmann::ordered_json::object()); }

}  // namespace togguf::cli
