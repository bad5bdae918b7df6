#include "python/binding/commands.h"

#include <algorithm>
#include <map>

#include "cli/parsers.h"
#include "io/os/machine.h"
#include "togguf/inspect.h"

namespace togguf::python {
namespace {

// The library's budget counts what the process holds, which in a trainer is gigabytes. Here it comes on top of that.
void add_host_memory(Resources& resources, bool is_default_small) {
  constexpr uint64_t kLargeHost = uint64_t{128} << 20;
  constexpr uint64_t kPerThread = uint64_t{32} << 20;
  constexpr unsigned kLeastThreads = 16;
  const uint64_t held = io::resident_bytes();
  if (resources.memory) {
    *resources.memory += held;
  } else if (is_default_small && held > kLargeHost) {
    const unsigned threads = resources.threads > 0 ? resources.threads : io::usable_cores();
    const uint64_t allowed = io::cgroup_limits().memory.value_or(UINT64_MAX) / 4 * 3;
    resources.memory = std::min(held + std::max(threads, kLeastThreads) * kPerThread, allowed);
  }
}

template <auto kParse, auto kRun>
std::string run_command(cli::CommandLine& line, const Observer& observer) {
  bool json = false;
  auto options = kParse(line, json);
  // Those that run a model take a share of the machine's memory by default.
  constexpr bool kRunsModel = requires { options.runtime; };
  add_host_memory(options.resources, !kRunsModel);
  return to_json(kRun(options, observer));
}

std::string run_inspect(cli::CommandLine& line, const Observer& observer) {
  const Inspection inspection = inspect_model(line.words().back());
  for (const Notice& notice : inspection.notices) observer.on_notice(notice);
  return to_json(inspection);
}

}  // namespace

Task::Work command_work(const std::string& command, std::vector<std::string> words) {
  const std::map<std::string, std::string (*)(cli::CommandLine&, const Observer&)> commands = {
      {"calibrate", run_command<cli::parse_calibrate, calibrate_model>},
      {"convert", run_command<cli::parse_convert, convert_model>},
      {"create", run_command<cli::parse_create, create_ollama_model>},
      {"inspect", run_inspect},
      {"score", run_command<cli::parse_score, score_models>},
      {"verify", run_command<cli::parse_verify, verify_models>},
  };
  return [run = commands.at(command), command, all = std::move(words)](const Observer& observer) {
    cli::CommandLine line(command, "", all);
    return run(line, observer);
  };
}

}  // namespace togguf::python
