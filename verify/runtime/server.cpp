#include "verify/runtime/server.h"

#include <httplib.h>
#include <unistd.h>

#include <chrono>
#include <future>
#include <thread>

#include "io/os/machine.h"
#include "verify/report.h"

namespace togguf::verify {
namespace {

constexpr std::string_view kServerName = "llama-server";

// The user's own settings could open a port or start a download. Ours go here, not in flags, since a build that does
// not know a variable ignores it.
std::vector<std::string> server_environment() {
  std::vector<std::string> variables = {"LLAMA_OFFLINE=1", "LLAMA_ARG_CACHE_RAM=0", "GGML_NO_BACKTRACE=1"};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LLAMA_")) variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<std::string> server_arguments(const Runtime& runtime, const Path& socket,
                                          std::vector<std::string> options) {
  if (socket.string().size() >= sizeof(sockaddr_un::sun_path))
    throw InputError(socket, "is too long for a socket; set TMPDIR to a shorter path");
  const unsigned threads = runtime.stream.threads > 0 ? runtime.stream.threads : io::usable_cores();
  options.insert(options.begin(), {runtime.program, "--host", socket, "--threads", std::to_string(threads),
                                   "--parallel", "1", "--no-warmup"});
  return options;
}

// The lines that give a cause, without their time stamps, or else the last line.
std::string cause_in_log(const std::string& log) {
  constexpr size_t kLines = 2;
  std::vector<std::string> causes;
  std::string last;
  for (const std::string& line : split(log, '\n')) {
    if (!line.empty()) last = line.substr(0, 300);
    const size_t level = line.find(" E ");
    if (level < 20) {
      causes.push_back(last.substr(level + 3));
    } else if (line.find("GGML_ASSERT") != std::string::npos || line.find("error") != std::string::npos) {
      causes.push_back(last);
    }
  }
  causes.resize(std::min(causes.size(), kLines));
  return causes.empty() ? last : join(causes, "; ");
}

// Calls `is_done`, which waits a moment, until it returns true. The process is killed before anything is thrown.
void wait_for(const Runtime& runtime, const io::Process& process, std::string_view what,
              const std::function<bool()>& is_done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(runtime.time_limit);
  while (!is_done()) {
    const bool stopped = runtime.stream.stop != nullptr && *runtime.stream.stop;
    if (!stopped && std::chrono::steady_clock::now() < deadline) continue;
    process.kill();
    runtime.stream.throw_if_stopped();
    throw Error(Code{"runtime-timeout"}, "{} did not {} within {} s", kServerName, what, runtime.time_limit);
  }
}

bool ends_soon(const io::Process& process) {
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return process.ending().has_value();
}

Error server_ended(const io::Process& process) {
  return Error("{} {}: {}", kServerName, process.ending().value_or("ended"), cause_in_log(process.output()));
}

}  // namespace

Path find_server_in(const Path& place) {
  for (const Path& path : {place, place / kServerName, place / "bin" / kServerName}) {
    if (io::is_program(path)) return std::filesystem::absolute(path);
  }
  throw InputError(place, "has no {0} or bin/{0}", kServerName);
}

std::optional<Path> find_server_on_path() { return io::find_program_on_path(kServerName); }

std::vector<std::string> list_devices(const Runtime& runtime) {
  const io::TemporaryFolder folder;
  const io::Process process({runtime.program, "--list-devices"}, server_environment(), folder / "log");
  wait_for(runtime, process, "list its devices", [&] { return ends_soon(process); });
  const std::string output = process.output();
  const size_t heading = output.find("Available devices:");
  if (heading == std::string::npos) throw server_ended(process);
  std::vector<std::string> devices;
  for (const std::string& line : split(output.substr(heading), '\n')) {
    const size_t colon = line.find(": ");
    if (line.starts_with("  ") && colon != std::string::npos && colon > 2) devices.push_back(line.substr(2, colon - 2));
  }
  return devices;
}

Server::Server(const Runtime& runtime, std::vector<std::string> options)
    : runtime_(runtime),
      socket_(folder_ / "server.sock"),
      process_(server_arguments(runtime, socket_, std::move(options)), server_environment(), folder_ / "log") {
  wait_for(runtime_, process_, "load the model", [&] {
    if (ends_soon(process_)) throw server_ended(process_);
    return request("/health", "").status == 200;
  });
}

Server::Reply Server::request(const std::string& path, const std::string& body) const {
  // On a thread of its own, so that a signal or the time limit can end it by ending the server.
  std::future<Reply> reply = std::async(std::launch::async, [&] {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    httplib::Client client(socket_.string(), 80);
    client.set_address_family(AF_UNIX);
    client.set_default_headers({{"Host", "localhost"}});
    client.set_read_timeout(runtime_.time_limit + 1, 0);
    const httplib::Result result = body.empty() ? client.Get(path) : client.Post(path, body, "application/json");
    return result ? Reply{result->status, result->body} : Reply();
  });
  wait_for(runtime_, process_, "answer",
           [&] { return reply.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready; });
  return reply.get();
}

Json Server::post(const std::string& path, const std::string& body) const {
  const Reply reply = request(path, body);
  if (reply.status == 0) {
    wait_for(runtime_, process_, "answer", [&] { return ends_soon(process_); });
    throw server_ended(process_);
  }
  Json json = Json::parse(reply.body, fmt::format("{}'s answer to {}", kServerName, path));
  if (reply.status == 200) return json;
  throw Error("{} refused {}: {:.300}", kServerName, path, json.at("error").get<std::string>("message"));
}

}  // namespace togguf::verify
