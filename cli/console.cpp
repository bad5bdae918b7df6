#include "cli/console.h"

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
}

}  // namespace togguf::cli
