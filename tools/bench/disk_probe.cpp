#include "tools/bench/disk_probe.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>

#include "base/shape.h"
#include "io/os/arena.h"
#include "io/transfer/transfer_queue.h"
#include "tools/synth/noise.h"

namespace togguf::tools {
namespace {

constexpr uint64_t kProbeBytes = 4 << 20;
constexpr size_t kProbeDepth = 16;

// Keeps kProbeDepth transfers in flight until every file has been covered.
void transfer_files(io::TransferQueue& queue, io::Transfer::Kind kind, std::span<const io::File> files,
                    std::byte* memory, const pipeline::StreamOptions& options) {
  std::deque<std::future<void>> in_flight;
  const auto finish_oldest = [&] {
    std::future<void> oldest = std::move(in_flight.front());
    in_flight.pop_front();
    oldest.get();
  };
  try {
    size_t issued = 0;
    for (const io::File& file : files) {
      for (uint64_t offset = 0, end = file.size(); offset < end; offset += kProbeBytes) {
        options.throw_if_stopped();
        if (in_flight.size() == kProbeDepth) finish_oldest();
        const uint64_t size = std::min(kProbeBytes, end - offset);
        const uint64_t aligned = round_up(size, io::block_size());
        const auto promise = std::make_shared<std::promise<void>>();
        const auto done = [promise](const std::exception_ptr& error) {
          error ? promise->set_exception(error) : promise->set_value();
        };
        std::future<void> result = promise->get_future();
        queue.submit(
            {{kind, &file, offset, memory + issued++ % kProbeDepth * kProbeBytes, aligned, aligned - size, done}});
        in_flight.push_back(std::move(result));
      }
    }
    while (!in_flight.empty()) finish_oldest();
  } catch (...) {
    for (const std::future<void>& transfer : in_flight) transfer.wait();  // they use the caller's memory
    throw;
  }
}

}  // namespace

void evict_from_cache(std::span<const Path> files) {
  for (const Path& path : files) {
    const io::File file = io::File::open_to_read(path);
    file.sync();
    const int error = posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
    if (error != 0) throw SystemError(path, "drop it from the page cache", error);
  }
}

double disk_seconds(std::span<const Path> inputs, const Path& output, uint64_t write_bytes,
                    const pipeline::StreamOptions& options) {
  evict_from_cache(inputs);
  std::vector<io::File> sources;
  for (const Path& path : inputs) sources.push_back(io::File::open_direct(path, O_RDONLY));
  const io::File target = io::File::open_direct(output, O_WRONLY | O_CREAT);
  io::remove_file(output);

  // Noise, which no disk or file system can compress. Filling also takes the first touch out of the timing.
  io::Arena arena(2 * kProbeDepth * kProbeBytes);
  NoiseSource().fill(Noise::fp8_codes, 1, arena.memory());
  std::unique_ptr<io::TransferQueue> queue = options.io == IoMode::sync ? nullptr : io::open_ring_queue();
  if (!queue) queue = io::open_thread_queue(2 * kProbeDepth);

  const auto began = std::chrono::steady_clock::now();
  std::future<void> reading = std::async(std::launch::async, [&] {
    transfer_files(*queue, io::Transfer::Kind::read, sources, arena.memory().data(), options);
  });
  if (write_bytes > 0) {
    target.preallocate(round_up(write_bytes, io::block_size()));
    transfer_files(*queue, io::Transfer::Kind::write, {&target, 1}, &arena.memory()[kProbeDepth * kProbeBytes],
                   options);
    target.sync();
  }
  reading.get();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

}  // namespace togguf::tools
