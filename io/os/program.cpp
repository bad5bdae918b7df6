#include "io/os/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace togguf::io {
namespace {

std::vector<char*> c_strings(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& settings) {
  std::vector<std::string> all = settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    if (std::ranges::none_of(settings, [&](const std::string& own) { return own.starts_with(name); })) {
      all.emplace_back(*entry);
    }
  }
  return all;
}

class ChildProgram {
 public:
  explicit ChildProgram(const ProgramCall& call) : name_(call.arguments.at(0)) {
    std::vector<std::string> arguments = call.arguments;
    std::vector<std::string> environment = environment_with(call.environment);
    std::array<int, 2> pipe = {-1, STDERR_FILENO};
    if (call.output != ProgramOutput::shown && pipe2(pipe.data(), O_CLOEXEC) != 0) throw SystemError(name_, "start");
    output_ = pipe[0];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, pipe[1], STDOUT_FILENO);
    if (call.output == ProgramOutput::last_part) posix_spawn_file_actions_adddup2(&files, pipe[1], STDERR_FILENO);
    // What this process blocks or ignores, such as SIGPIPE, is not the program's business.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    for (const int number : {SIGPIPE, SIGXFSZ}) sigaddset(&signals, number);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    const int error = posix_spawnp(&id_, name_.c_str(), &files, &attributes, c_strings(arguments).data(),
                                   c_strings(environment).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (output_ >= 0) close(pipe[1]);
    if (error == 0) return;
    if (output_ >= 0) close(output_);
    throw SystemError(name_, "start", error);
  }
  ChildProgram(const ChildProgram&) = delete;
  ChildProgram& operator=(const ChildProgram&) = delete;

  ~ChildProgram() {
    if (output_ >= 0) close(output_);  // which also ends any child of the program's that goes on writing
    if (!has_ended()) kill(id_, SIGTERM);
    for (int wait = 0; wait < 200 && !has_ended(); ++wait) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (!has_ended()) {
      kill(id_, SIGKILL);
      waitpid(id_, nullptr, 0);
    }
  }

  bool has_ended() {
    int status = 0;
    if (const pid_t ended = status_ ? 0 : waitpid(id_, &status, WNOHANG); ended != 0) status_ = ended < 0 ? -1 : status;
    return status_.has_value();
  }

  std::string failure() const {
    const int status = status_.value_or(-1);
    if (status < 0) return "ended, and its status was lost";
    if (WIFSIGNALED(status))
      return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
    return status == 0 ? "" : fmt::format("exited with {}", WEXITSTATUS(status));
  }

  // Waits that long for more, and takes at most what a pipe holds.
  std::string next_output(int milliseconds) {
    pollfd readable = {output_, POLLIN, 0};
    if (poll(&readable, 1, milliseconds) <= 0) return {};
    std::string bytes(64 << 10, '\0');
    const ssize_t count = read(output_, bytes.data(), bytes.size());
    if (count == 0) close(std::exchange(output_, -1));
    bytes.resize(std::max<ssize_t>(count, 0));
    return bytes;
  }

 private:
  std::string name_;
  pid_t id_ = -1;
  int output_ = -1;
  std::optional<int> status_;
};

}  // namespace

ProgramOutcome run_program(const ProgramCall& call) {
  constexpr int kLongestPause = 20;
  ChildProgram child(call);
  std::string output;
  for (int pause = 1;; pause = std::min(2 * pause, kLongestPause)) {
    const bool has_ended = child.has_ended();
    output += child.next_output(has_ended ? 0 : pause);
    if (output.size() > call.output_limit && call.output == ProgramOutput::answer) {
      return {.failure = "printed more than the limit of " + format_bytes(call.output_limit)};
    }
    output.erase(0, output.size() - std::min(output.size(), call.output_limit));
    if (has_ended) return {child.failure(), output};
    if (call.check_stop) call.check_stop();
  }
}

void require_program(const std::string& program) {
  const auto can_run = [](const Path& path) {
    std::error_code absent;
    return std::filesystem::is_regular_file(path, absent) && access(path.c_str(), X_OK) == 0;
  };
  const char* search_path = std::getenv("PATH");
  const bool is_path = program.find('/') != std::string::npos;
  const auto folders = split(is_path ? "" : (search_path != nullptr ? search_path : "/bin:/usr/bin"), ':');
  if (std::ranges::any_of(folders, [&](const std::string& folder) { return can_run(Path(folder) / program); })) return;
  throw InputError(Code{"no-program"}, program, "is not {}", is_path ? "an executable file" : "a program on PATH");
}

}  // namespace togguf::io
