#include "io/os/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/text.h"

namespace togguf::io {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

bool is_program(const Path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::optional<Path> find_program_on_path(std::string_view name) {
  const char* folders = std::getenv("PATH");
  for (const std::string& folder : split(folders != nullptr ? folders : "", ':')) {
    if (folder.starts_with('/') && is_program(Path(folder) / name)) return Path(folder) / name;
  }
  return std::nullopt;
}

// posix_spawn cannot ask for a signal at the parent's death.
Process::Process(std::vector<std::string> arguments, std::vector<std::string> environment, const Path& log,
                 std::vector<int> descriptors)
    : log_(log, O_RDWR | O_CREAT | O_EXCL | O_APPEND) {
  const std::vector<char*> argv = pointers_to(arguments);
  const std::vector<char*> envp = pointers_to(environment);
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) throw SystemError(arguments[0], "start");
  if (id_ > 0) {
    setpgid(id_, id_);  // in both, so that it holds whichever runs first
    return;
  }
  // Other threads may have held locks, so only system calls are safe from here on.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none = {};
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);  // the calling thread may block some
  // A runtime that aborts on a bad file would dump the whole model.
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(log_.descriptor(), STDOUT_FILENO);
  dup2(log_.descriptor(), STDERR_FILENO);
  // First out of the way, since one may have the number that another is to get.
  const int count = static_cast<int>(descriptors.size());
  for (int& descriptor : descriptors) descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1 + count);
  for (int index = 0; index < count; ++index) dup2(descriptors[index], STDERR_FILENO + 1 + index);
  if (getppid() == parent) execve(argv[0], argv.data(), envp.data());
  _exit(127);
}

Process::~Process() {
  kill();
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// It is not reaped before the destructor, so its id cannot pass to another process.
std::optional<std::string> Process::ending() const {
  siginfo_t info = {};
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return "ended";
  if (info.si_pid == 0) return std::nullopt;
  if (info.si_code == CLD_EXITED) return fmt::format("exited with {}", info.si_status);
  return fmt::format("died of signal {} ({})", info.si_status, strsignal(info.si_status));
}

void Process::kill() const { ::kill(-id_, SIGKILL); }

std::string Process::output() const {
  const uint64_t end = log_.size();
  const uint64_t size = std::min<uint64_t>(end, 64 << 10);
  return log_.read_at(end - size, size);
}

}  // namespace togguf::io
