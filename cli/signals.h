#pragma once

#include <atomic>

namespace togguf::cli {

// From the first call on, SIGINT, SIGTERM and SIGHUP set the returned flag instead of ending the process. Another
// one, a moment later, ends it at once.
const std::atomic<bool>& stop_on_signals();

// If one of them came, dies of it, so that a shell or a scheduler sees what happened.
void die_if_signalled();

}  // namespace togguf::cli
