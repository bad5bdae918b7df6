#include "evaluate/runner/runner.h"

#include <poll.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/text.h"
#include "evaluate/runner/llama_install.h"
#include "io/os/process.h"
#include "io/os/temporary_folder.h"

namespace togguf::evaluate {
namespace {

// ggml follows a failed assertion with a backtrace.
std::string logged_cause(const std::string& log) {
  std::vector<std::string> lines;
  for (const std::string& line : split(log, '\n')) {
    if (!trim(line).empty() && lines.size() < 3) lines.emplace_back(trim(line).substr(0, 300));
  }
  return join(lines, "; ");
}

}  // namespace

struct Runner::Connection {
  struct Descriptor {
    int number = -1;

    Descriptor() = default;
    ~Descriptor() { close(number); }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
  };

  explicit Connection(const Path& program) {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw SystemError(program, "start");
    Descriptor theirs;
    socket.number = ends[0];
    theirs.number = ends[1];
    memory_file.number = memfd_create("togguf-activations", MFD_CLOEXEC);
    if (memory_file.number < 0) throw SystemError(program, "start");
    memory.emplace(memory_file.number);

    std::vector<std::string> environment = own_environment();
    // Its threads would spin while togguf's work.
    if (std::getenv("OMP_WAIT_POLICY") == nullptr) environment.emplace_back("OMP_WAIT_POLICY=passive");
    environment.emplace_back("GGML_NO_BACKTRACE=1");
    const io::TemporaryFolder folder;  // the log needs no name once it is open
    process.emplace(std::vector<std::string>{program}, environment, folder / "log",
                    std::vector<int>{theirs.number, memory_file.number});
  }

  runtime::Channel channel() const { return runtime::Channel(socket.number); }

  // A dying process closes its socket a moment before it can be waited for.
  std::string ending() const {
    for (int tries = 0; tries < 500 && !process->ending(); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return process->ending().value_or("hung up");
  }

  Descriptor socket;
  Descriptor memory_file;
  std::optional<runtime::SharedMemory> memory;
  std::optional<io::Process> process;
};

Runner::Runner(const Path& program, const convert::Session& session)
    : stream_(session.quiet_stream()), connection_(std::make_unique<Connection>(program)), subject_(program) {
  const runtime::Message answer = ask("start", runtime::Kind::greet, runtime::NoFields(), "");
  const auto greeting = answer.fields<runtime::Greeting>();
  if (greeting.version != runtime::kProtocolVersion) {
    throw InputError(Code{"unfit-llama-cpp"}, program, "comes from another version of togguf");
  }
  free_gpu_bytes_ = greeting.free_gpu_bytes;
  facts_.program = program;
  for (std::string& line : split(answer.tail, '\n')) {
    if (build_.empty()) {
      build_ = std::move(line);
    } else if (!line.empty()) {
      facts_.gpus.push_back(std::move(line));
    }
  }
}

Runner::~Runner() = default;

template <typename Fields>
runtime::Message Runner::ask(std::string_view action, runtime::Kind kind, const Fields& fields, std::string_view tail,
                             const EventHandler& on_event) {
  std::string cause;
  try {
    connection_->channel().send(kind, fields, tail);
    while (true) {
      stream_.throw_if_stopped();
      pollfd waiting = {.fd = connection_->socket.number, .events = POLLIN};
      if (poll(&waiting, 1, /*timeout=*/100) <= 0) continue;
      runtime::Message message = connection_->channel().receive();
      if (message.kind == runtime::Kind::done) return message;
      if (message.kind == runtime::Kind::failed || !on_event) {
        cause = message.tail;
        break;
      }
      on_event(message);
    }
  } catch (const runtime::HungUp&) {
    stream_.throw_if_stopped();  // a scheduler signals every process of a job
    cause = "togguf-runtime " + connection_->ending();
    if (cause.find("signal 9 ") != cause.npos) {
      throw Error(ErrorKind::system, {"out-of-memory"}, cause + ", most likely for lack of memory");
    }
  }
  const std::string logged = logged_cause(connection_->process->output());
  throw InputError(Code{"runtime-failed"}, subject_, "llama.cpp cannot {}: {}{}{}", action, cause,
                   cause.empty() || logged.empty() ? "" : "; ", logged);
}

void Runner::load(const Path& gguf, const Path& subject, const runtime::Load& options) {
  subject_ = subject;
  loaded_ = ask("load it", runtime::Kind::load, options, absolute(gguf).string()).fields<runtime::Loaded>();
}

std::optional<int32_t> Runner::first_token() const {
  return loaded_.first_token < 0 ? std::nullopt : std::optional(static_cast<int32_t>(loaded_.first_token));
}

Tokens Runner::tokenize(std::string_view text, bool parse_special) {
  return ask("tokenize the text", runtime::Kind::tokenize, runtime::Tokenize{parse_special ? 1U : 0U}, text).tokens();
}

std::string Runner::format(const std::vector<ChatMessage>& chat) {
  std::string parts;
  for (const ChatMessage& message : chat) parts += message.role + '\0' + message.content + '\0';
  try {
    return ask("format a chat for it", runtime::Kind::format, runtime::NoFields(), parts).tail;
  } catch (const InputError& error) {
    throw error.with({"unknown-chat-template"});
  }
}

Rehearsal Runner::rehearse(const runtime::Batch& batch) {
  Rehearsal rehearsal;
  const auto note = [&](const runtime::Message& event) {
    rehearsal.products.push_back({event.tail, event.fields<runtime::Product>()});
  };
  rehearsal.memory = ask("run it", runtime::Kind::rehearse, batch, "", note).fields<runtime::Rehearsed>();
  return rehearsal;
}

uint64_t Runner::prepare(const runtime::Batch& batch, const std::vector<std::string>& watched_tensors) {
  return ask("run it", runtime::Kind::prepare, batch, join(watched_tensors, "\n")).fields<runtime::Batch>().chunks;
}

void Runner::run(std::span<const int32_t> tokens, const BatchEvents& events) {
  const auto dispatch = [&](const runtime::Message& event) {
    if (event.kind == runtime::Kind::progress) return events.on_progress(event.fields<runtime::Progress>().share);
    if (event.kind == runtime::Kind::input) {
      const auto input = event.fields<runtime::Input>();
      const float* rows = connection_->memory->with_size(input.rows * (input.columns + input.uses) * sizeof(float));
      const auto* matrices = reinterpret_cast<const int32_t*>(rows + input.rows * input.columns);
      events.on_input(event.tail, {rows, input.rows, input.columns, {matrices, input.rows * input.uses}});
    } else {
      const size_t count = event.fields<runtime::Logits>().rows * loaded_.vocabulary;
      events.on_logits({connection_->memory->with_size(count * sizeof(float)), count});
    }
    connection_->channel().send(runtime::Kind::go_on);
  };
  const std::string_view bytes = runtime::bytes_of(tokens.data(), tokens.size());
  peak_bytes_ =
      ask("run it", runtime::Kind::run, runtime::NoFields(), bytes, dispatch).fields<runtime::Ran>().peak_bytes;
}

}  // namespace togguf::evaluate
