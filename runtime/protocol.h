#pragma once

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <new>
#include <string>
#include <string_view>
#include <vector>

// How togguf talks to togguf-runtime: messages on a socket, and activations in shared memory. togguf asks, and the
// runtime sends any number of events and then `done` or `failed`. It waits for `go_on` after each event that fills the
// shared memory.
namespace togguf::runtime {

inline constexpr uint64_t kProtocolVersion = 1;
inline constexpr int kSocketDescriptor = 3;
inline constexpr int kMemoryDescriptor = 4;

// After each: its fields, its tail -> those of `done`.
enum class Kind : uint64_t {
  greet,     // -> Greeting, a line that names the build and one for each GPU
  load,      // Load, the model's path -> Loaded
  tokenize,  // Tokenize, text -> tokens
  format,    // roles and contents, each ended by a zero byte -> the chat, by llama.cpp's own list of templates
  rehearse,  // Batch -> Rehearsed. Runs one chunk's graph without reading weights
  prepare,   // Batch, a line for each tensor whose inputs to send -> Batch, which may have shrunk
  run,       // whole chunks of tokens -> Ran

  product,   // Product, the tensor's name
  input,     // Input, the tensor's name
  logits,    // Logits
  progress,  // Progress

  go_on,
  done,
  failed,  // the cause
};

struct Greeting {
  uint64_t version = kProtocolVersion;
  uint64_t free_gpu_bytes = 0;
};

struct Load {
  uint64_t threads = 1;
  uint64_t use_gpu = 0;
  uint64_t gpu_layers = 0;
  uint64_t prediction_layers = 0;  // whether to run them
  uint64_t slice_bytes = 0;        // larger matrices are multiplied a slice at a time
  uint64_t read_ahead_bytes = 0;
};

struct Loaded {
  uint64_t vocabulary = 0;
  int64_t first_token = -1;  // that the model wants at the start of a text, if any
  uint64_t most_chunks = 1;  // in a batch
};

struct Tokenize {
  uint64_t parse_special = 0;
};

struct Batch {
  uint64_t chunk_tokens = 0;
  uint64_t chunks = 1;
  uint64_t wants_logits = 0;  // from first_scored() to each chunk's last token but one
};

constexpr uint64_t first_scored(uint64_t chunk_tokens) { return chunk_tokens / 2; }
constexpr uint64_t scored_count(uint64_t chunk_tokens) { return chunk_tokens - 1 - first_scored(chunk_tokens); }

struct Rehearsed {
  uint64_t chunk_bytes = 0;  // of the host's memory that each chunk of a batch needs
  uint64_t resident_bytes = 0;
};

struct Ran {
  uint64_t peak_bytes = 0;
};

// One multiplication by a tensor of weights.
struct Product {
  uint64_t columns = 0;
  uint64_t matrices = 1;
  uint64_t routed = 0;              // whether the matrices are experts
  uint64_t matrices_per_token = 1;  // that a token meets
  uint64_t rows_per_token = 1;      // of the input
  uint64_t input = 0;               // the same number for products that read the same rows with the same matrices
};

// The shared memory holds float[rows][columns], then int32_t[rows][uses]: the matrices that each row goes to.
struct Input {
  uint64_t rows = 0;
  uint64_t columns = 0;
  uint64_t uses = 1;
};

// The shared memory holds float[rows][vocabulary]. Rows come in the order of the tokens.
struct Logits {
  uint64_t rows = 0;
};

struct Progress {
  double share = 0;  // of the batch
};

struct NoFields {};

template <typename Item>
std::string_view bytes_of(const Item* items, size_t count) {
  return {reinterpret_cast<const char*>(items), count * sizeof(Item)};
}

struct Message {
  Kind kind = Kind::failed;
  char fixed[56] = {};
  std::string tail;

  template <typename Fields>
  Fields fields() const {
    Fields result;
    std::memcpy(static_cast<void*>(&result), fixed, sizeof result);
    return result;
  }

  std::vector<int32_t> tokens() const {
    std::vector<int32_t> result(tail.size() / sizeof(int32_t));
    tail.copy(reinterpret_cast<char*>(result.data()), result.size() * sizeof(int32_t));
    return result;
  }
};

// Thrown when the other side has gone.
struct HungUp {};

class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  template <typename Fields = NoFields>
  void send(Kind kind, const Fields& fields = {}, std::string_view tail = {}) const {
    Head head = {kind, tail.size(), {}};
    static_assert(sizeof fields <= sizeof head.fixed);
    std::memcpy(head.fixed, &fields, sizeof fields);
    for (std::string_view bytes : {bytes_of(&head, 1), tail}) {
      while (!bytes.empty()) bytes.remove_prefix(moved(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL)));
    }
  }

  Message receive() const {
    Head head = {};
    fill(reinterpret_cast<char*>(&head), sizeof head);
    Message message = {head.kind, {}, std::string(head.tail_size, '\0')};
    std::memcpy(message.fixed, head.fixed, sizeof head.fixed);
    fill(message.tail.data(), message.tail.size());
    return message;
  }

 private:
  struct Head {
    Kind kind;
    uint64_t tail_size;
    char fixed[sizeof Message::fixed];
  };

  static size_t moved(ssize_t result) {
    if (result > 0) return result;
    if (result < 0 && errno == EINTR) return 0;
    throw HungUp();
  }

  void fill(char* bytes, size_t size) const {
    for (size_t done = 0; done < size;) done += moved(read(socket_, bytes + done, size - done));
  }

  int socket_;
};

class SharedMemory {
 public:
  explicit SharedMemory(int descriptor) : descriptor_(descriptor) {}
  ~SharedMemory() { unmap(); }
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  // Its start, once it has at least this many bytes. Growing moves it.
  float* with_size(size_t bytes) {
    if (bytes <= size_) return static_cast<float*>(start_);
    unmap();
    struct stat status = {};
    const auto size = static_cast<off_t>(bytes);
    const bool is_large =
        fstat(descriptor_, &status) == 0 && (status.st_size >= size || ftruncate(descriptor_, size) == 0);
    start_ = is_large ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0) : MAP_FAILED;
    if (start_ == MAP_FAILED) throw std::bad_alloc();
    size_ = bytes;
    return static_cast<float*>(start_);
  }

 private:
  void unmap() {
    if (size_ > 0) munmap(start_, size_);
    size_ = 0;
  }

  int descriptor_;
  void* start_ = nullptr;
  size_t size_ = 0;
};

}  // namespace togguf::runtime
