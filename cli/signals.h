#pragma once

#include <atomic>

namespace togguf::cli {

const std::atomic<bool>& stop_flag();

// From the first call on, SIGINT, SIGTERM and SIGHUP set that flag instead of ending the process. Another
// one, a moment later, ends it at once.
void stop_on_signals();

// If one of them came, dies of it, so that a shell or a scheduler sees what happened.
void die_if_signalled();

}  // namespace togguf::cli
