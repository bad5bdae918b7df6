// togguf-runtime: runs a model through libllama for togguf, which starts it. See protocol.h.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "runtime/forward_pass.h"

namespace togguf::runtime {
namespace {

// `field` is one of /proc/self/status.
uint64_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

std::vector<std::string> parts_of(const std::string& text, char terminator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, terminator);) parts.push_back(part);
  return parts;
}

void log_errors(ggml_log_level level, const char* text, void* /*data*/) {
  if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

class Server {
 public:
  void serve() {
    while (true) {
      const Message request = channel_.receive();
      try {
        answer(request);
      } catch (const std::exception& error) {
        channel_.send(Kind::failed, NoFields(), error.what());
      }
    }
  }

 private:
  void answer(const Message& request) {
    switch (request.kind) {
      case Kind::greet:
        return greet();
      case Kind::load:
        return load(request.fields<Load>(), request.tail);
      case Kind::tokenize:
        return tokenize(request.fields<Tokenize>(), request.tail);
      case Kind::format:
        return format(parts_of(request.tail, '\0'));
      case Kind::rehearse:
        return rehearse(request.fields<Batch>());
      case Kind::prepare:
        return prepare(request.fields<Batch>(), parts_of(request.tail, '\n'));
      case Kind::run:
        return run(request.tokens());
      default:
        throw std::runtime_error("unknown request");
    }
  }

  void greet() const {
    Greeting greeting;
    std::string names = std::string("ggml ") + ggml_version() + " " + ggml_commit() + "\n";
    for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
      ggml_backend_dev_t device = ggml_backend_dev_get(index);
      const auto type = ggml_backend_dev_type(device);
      if (type != GGML_BACKEND_DEVICE_TYPE_GPU && type != GGML_BACKEND_DEVICE_TYPE_IGPU) continue;
      size_t free = 0;
      size_t total = 0;
      ggml_backend_dev_memory(device, &free, &total);
      greeting.free_gpu_bytes += free;
      names += ggml_backend_dev_description(device) + std::string("\n");
    }
    channel_.send(Kind::done, greeting, names);
  }

  // Builds that have this field leave the prediction layers out without it.
  template <typename Parameters>
  static auto load_prediction_layers(Parameters* parameters) -> decltype(void(parameters->load_mtp)) {
    parameters->load_mtp = true;
  }
  static void load_prediction_layers(void* /*parameters*/) {}

  void load(const Load& options, const std::string& path) {
    load_ = options;
    ggml_backend_dev_t no_devices[] = {nullptr};
    llama_model_params parameters = llama_model_default_params();
    if (options.use_gpu == 0) parameters.devices = no_devices;
    parameters.n_gpu_layers = static_cast<int32_t>(options.gpu_layers);
    parameters.use_extra_bufts = false;  // they would hold a rearranged copy of the model
    parameters.progress_callback = [](float /*share*/, void* /*data*/) {
      release_mapped_weights();  // those that were just copied to a GPU
      return true;
    };
    if (options.prediction_layers != 0) load_prediction_layers(&parameters);
    {
      const LoadingModel loading;
      model_.reset(llama_model_load_from_file(path.c_str(), parameters));
    }
    if (!model_) throw std::runtime_error("");  // the cause is in the log
    vocabulary_ = llama_model_get_vocab(model_.get());
    watcher_.emplace(channel_, memory_, options);
    const Loaded loaded = {static_cast<uint64_t>(llama_vocab_n_tokens(vocabulary_)),
                           llama_vocab_get_add_bos(vocabulary_) ? llama_vocab_bos(vocabulary_) : -1,
                           llama_max_parallel_sequences()};
    channel_.send(Kind::done, loaded);
  }

  void tokenize(const Tokenize& options, const std::string& text) const {
    std::vector<llama_token> tokens(text.size() / 2);
    const auto attempt = [&] {
      return llama_tokenize(vocabulary_, text.data(), static_cast<int32_t>(text.size()), tokens.data(),
                            static_cast<int32_t>(tokens.size()), /*add_special=*/false, options.parse_special != 0);
    };
    const int32_t count = attempt();
    tokens.resize(std::abs(count));
    if (count < 0) attempt();
    channel_.send(Kind::done, NoFields(), bytes_of(tokens.data(), tokens.size()));
  }

  void format(const std::vector<std::string>& parts) const {
    std::vector<llama_chat_message> chat;
    for (size_t i = 0; i + 1 < parts.size(); i += 2) chat.push_back({parts[i].c_str(), parts[i + 1].c_str()});
    const char* source = llama_model_chat_template(model_.get(), nullptr);
    if (source == nullptr) throw std::runtime_error("the model has no chat template");
    std::string text;
    const auto attempt = [&] {
      return llama_chat_apply_template(source, chat.data(), chat.size(), /*add_ass=*/false, text.data(),
                                       static_cast<int32_t>(text.size()));
    };
    const int32_t size = attempt();
    if (size < 0) throw std::runtime_error("it does not know this chat template");
    text.resize(size);
    attempt();
    channel_.send(Kind::done, NoFields(), text);
  }

  // The buffers are those of a whole chunk, but a few tokens show the same graph. With 32 or more, llama.cpp would copy
  // weights to a GPU.
  void rehearse(const Batch& batch) {
    const size_t tokens = std::min<size_t>(batch.chunk_tokens, 16);
    watcher_->rehearse(static_cast<int64_t>(tokens), batch.wants_logits != 0);
    ForwardPass(*model_, *watcher_, load_, batch).run(std::vector<llama_token>(tokens), tokens);
    const uint64_t contexts = load_.prediction_layers != 0 ? 2 : 1;
    const uint64_t outputs = batch.chunk_tokens - (batch.wants_logits != 0 ? first_scored(batch.chunk_tokens) : 0);
    const uint64_t logit_bytes = contexts * outputs * llama_vocab_n_tokens(vocabulary_) * sizeof(float);
    release_mapped_weights();
    channel_.send(Kind::done, Rehearsed{watcher_->buffer_bytes() + logit_bytes, status_bytes("VmRSS:")});
  }

  // Only trying tells how much a GPU has room for.
  void prepare(const Batch& batch, const std::vector<std::string>& names) {
    for (batch_ = batch; !pass_;) {
      try {
        pass_.emplace(*model_, *watcher_, load_, batch_);
      } catch (const std::runtime_error&) {
        if (batch_.chunks == 1) throw;
        batch_.chunks /= 2;
      }
    }
    watcher_->watch({names.begin(), names.end()});
    channel_.send(Kind::done, batch_);
  }

  void run(const std::vector<llama_token>& tokens) {
    pass_->run(tokens, batch_.chunk_tokens);
    for (size_t start = 0; batch_.wants_logits != 0 && start < tokens.size(); start += batch_.chunk_tokens) {
      send_logits(start + first_scored(batch_.chunk_tokens), scored_count(batch_.chunk_tokens));
    }
    channel_.send(Kind::done, Ran{status_bytes("VmHWM:")});
  }

  void send_logits(size_t first, size_t count) {
    const size_t width = llama_vocab_n_tokens(vocabulary_);
    const size_t step = std::max<size_t>(1, load_.slice_bytes / 2 / (width * sizeof(float)));
    for (size_t done = 0; done < count; done += step) {
      const size_t rows = std::min(step, count - done);
      float* shared = memory_.with_size(rows * width * sizeof(float));
      for (size_t row = 0; row < rows; ++row)
        std::copy_n(pass_->logits_at(first + done + row), width, shared + row * width);
      channel_.send(Kind::logits, Logits{rows});
      channel_.receive();
    }
  }

  Channel channel_{kSocketDescriptor};
  SharedMemory memory_{kMemoryDescriptor};
  Load load_;
  Batch batch_;
  llama_model_ptr model_;
  const llama_vocab* vocabulary_ = nullptr;
  std::optional<GraphWatcher> watcher_;
  std::optional<ForwardPass> pass_;
};

}  // namespace
}  // namespace togguf::runtime

int main() {
  using namespace togguf::runtime;
  struct stat status = {};
  if (fstat(kSocketDescriptor, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    std::fputs("This program is started by `togguf calibrate` and `togguf score`.\n", stderr);
    return 2;
  }
  // Its structs change between builds, while its name stays. LD_LIBRARY_PATH cannot put another in its place.
  if (stat(TOGGUF_LLAMA_LIBRARIES "/libllama.so", &status) != 0 || status.st_size != TOGGUF_LLAMA_BYTES) {
    std::fputs("it was compiled for an earlier " TOGGUF_LLAMA_LIBRARIES
               "/libllama.so; build togguf again, or name that llama.cpp's folder\n",
               stderr);
    return 1;
  }
  llama_log_set(log_errors, nullptr);
  // Some builds keep each backend in a library of its own.
  if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(TOGGUF_LLAMA_LIBRARIES);
  if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(TOGGUF_LLAMA_LIBRARIES "/../bin");
  if (ggml_backend_reg_count() == 0 && chdir("/") == 0) ggml_backend_load_all();  // it tries the current folder too
  llama_backend_init();
  try {
    Server().serve();
  } catch (const HungUp&) {
    return 0;
  }
}
