#include "cli/console.h"

#include "cli/events.h"
#include "cli/signals.h"
#include "cli/terminal.h"

namespace togguf::cli {

Console::Console(bool json) {
  observer.on_notice = [this](const Notice& notice) {
    display_.erase();
    print_notices({notice});
  };
  observer.on_fitted_rule = json ? print_status : print_line;
  observer.on_step = [this](std::string_view step) {
    stop_on_signals();
    display_.restart(/*counts_tokens=*/step == "calibrating" || step == "scoring");
  };
  observer.on_progress = [this](uint64_t done, uint64_t total) { display_.update(done, total); };
  observer.stop = &stop_flag();
  if (wants_events()) follow_with_events();
}

void Console::follow_with_events() {
  observer.on_step = [this](std::string_view step) {
    stop_on_signals();
    step_ = step;
    step_time_ = {};
    next_event_ = 0;
    emit_step(step);
  };
  observer.on_progress = [this](uint64_t done, uint64_t total) {
    const double seconds = step_time_.seconds();
    if (seconds < next_event_) return;
    next_event_ = seconds + 1;
    emit_progress(step_, done, total, seconds);
  };
}

void report_files(DeliveryOptions& delivery) {
  if (!wants_events()) return;
  delivery.keep_program_output = true;
  delivery.on_file = emit_file;
}

}  // namespace togguf::cli
