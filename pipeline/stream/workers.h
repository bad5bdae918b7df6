#pragma once

#include <functional>

namespace togguf::pipeline {

// Calls `work` on this thread. `helpers` further threads take up the oneTBB tasks that it starts. They are togguf's
// own, because oneTBB lends no more than one for each core unless a limit is changed for the whole process.
void run_with_helpers(unsigned helpers, const std::function<void()>& work);

}  // namespace togguf::pipeline
