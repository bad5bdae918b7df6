#include "io/os/input_log.h"

namespace togguf::io {
namespace {

thread_local InputLog* innermost_log = nullptr;

}  // namespace

InputLog::InputLog() : outer_(std::exchange(innermost_log, this)) {}

InputLog::~InputLog() { innermost_log = outer_; }

InputLog::Pause::Pause() : paused_(std::exchange(innermost_log, nullptr)) {}

InputLog::Pause::~Pause() { innermost_log = paused_; }

void InputLog::note(const Path& path) {
  for (InputLog* log = innermost_log; log != nullptr; log = log->outer_) log->paths_.insert(path);
}

}  // namespace togguf::io
