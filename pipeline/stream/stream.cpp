#include "pipeline/stream/stream.h"

#include <oneapi/tbb/flow_graph.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/shape.h"
#include "io/os/arena.h"
#include "io/os/machine.h"
#include "io/transfer/range_queue.h"
#include "pipeline/stream/budget.h"
#include "pipeline/stream/source_reader.h"
#include "pipeline/stream/workers.h"

namespace togguf::pipeline {
namespace {

namespace flow = tbb::flow;
using StreamClock = std::chrono::steady_clock;

// One job on its way through the graph.
struct Flight {
  size_t job;
  BufferLayout reads;
  uint64_t buffer_bytes;
  SourceReader::OpenFiles files;
  std::span<std::byte> source;
  std::span<std::byte> buffer;
  std::vector<Write> writes;
  std::atomic<size_t> open_transfers = 0;
  std::atomic<bool> failed = false;
  StreamClock::time_point stage_began;
};

// admit -> read -> compute -> write -> retire. The caller's thread admits by bytes, the queue's thread feeds the two
// asynchronous nodes, and the workers compute. Nothing throws or cancels inside the graph: a failed flight
// passes through the remaining nodes untouched.
class Stream {
 public:
  Stream(Workload& workload, const StreamOptions& options, const Survey& work, const Budget& budget, bool mapped)
      : workload_(workload),
        options_(options),
        total_bytes_(work.source_bytes),
        sources_(budget.read_arena),
        buffers_(budget.buffer_arena),
        reader_(sources_.memory(), mapped),
        queue_(options.io == IoMode::sync ? nullptr : io::open_ring_queue(budget.write_depth)) {
    if (work.is_remote) ranges_.emplace(budget.range_batch);
    const char* reader = ranges_ ? "http" : mapped ? "mmap" : "direct";
    report_ = {.threads = budget.threads, .reader = reader, .used_ring = queue_ != nullptr};
    if (!queue_) queue_ = io::open_thread_queue(std::clamp(budget.threads, 8U, 32U));
  }

  StreamReport run() {
    // Lightweight nodes run on the thread that sends to them, and so never wait for a worker.
    flow::graph graph;
    IoNode reading(graph, flow::unlimited, [this](Flight* flight, Gateway& gateway) noexcept {
      transfer(flight, gateway, &Stream::read_transfers);
    });
    flow::function_node<Flight*, Flight*> computing(graph, flow::unlimited,
                                                    [this](Flight* flight) noexcept { return compute(flight); });
    IoNode writing(graph, flow::unlimited, [this](Flight* flight, Gateway& gateway) noexcept {
      transfer(flight, gateway, &Stream::write_transfers);
    });
    flow::function_node<Flight*, flow::continue_msg, flow::lightweight> retiring(
        graph, flow::unlimited, [this](Flight* flight) noexcept {
          retire(std::unique_ptr<Flight>(flight));
          return flow::continue_msg();
        });
    flow::make_edge(reading, computing);
    flow::make_edge(computing, writing);
    flow::make_edge(writing, retiring);

    try {
      for (size_t job = 0; job < workload_.job_count() && !failed_; ++job) {
        std::unique_ptr<Flight> flight = admit(job);
        if (flight && ranges_) {
          // From this thread, which alone knows when a batch of ranges will grow no more.
          transfer(flight.release(), reading.gateway(), &Stream::read_transfers);
        } else if (flight) {
          reading.try_put(flight.release());
        }
      }
      if (ranges_) ranges_->flush();
      wait_until([this] { return in_flight_ == 0; });
    } catch (...) {
      fail(std::current_exception());
    }
    if (ranges_) ranges_->flush();
    graph.wait_for_all();
    if (error_) std::rethrow_exception(error_);
    report_.limit = static_cast<Stage>(std::ranges::max_element(stage_times_) - stage_times_.begin());
    return report_;
  }

 private:
  using IoNode = flow::async_node<Flight*, Flight*, flow::lightweight>;
  using Gateway = IoNode::gateway_type;

  // Reports progress meanwhile. `ready` runs under the lock. Returns false after a failure.
  template <typename Ready>
  bool wait_until(const Ready& ready) {
    while (true) {
      options_.throw_if_stopped();
      std::unique_lock lock(mutex_);
      room_.wait_until(lock, next_tick_, [&] { return failed_ || ready() || is_running_dry(); });
      const bool is_ready = failed_ || ready();
      const bool must_flush = !is_ready && is_running_dry();
      const uint64_t done = report_.bytes_read;
      lock.unlock();
      if (must_flush) ranges_->flush();
      if (StreamClock::now() >= next_tick_) {
        next_tick_ = StreamClock::now() + std::chrono::milliseconds(100);
        if (options_.on_progress) options_.on_progress(done, total_bytes_);
      }
      if (is_ready) return !failed_;
    }
  }

  // Whether half of the flights wait for a batch of ranges to fill. Under the lock.
  bool is_running_dry() const { return ranges_ && ranges_->held() > 0 && in_flight_ <= 2 * ranges_->held(); }

  std::unique_ptr<Flight> admit(size_t job) {
    const JobNeeds needs = workload_.needs(job);
    std::unique_ptr<Flight> flight(
        new Flight{job, BufferLayout(needs.reads), round_up(needs.buffer_bytes, io::block_size())});
    const uint64_t source_bytes = flight->reads.buffer_bytes();
    for (size_t most_in_flight = SIZE_MAX;;) {
      size_t others = 0;
      const bool has_room = wait_until([&] {
        others = in_flight_;
        return others <= most_in_flight && sources_.has_room(source_bytes) && buffers_.has_room(flight->buffer_bytes);
      });
      if (!has_room) return nullptr;
      auto files = reader_.open(flight->reads, others == 0);
      if (files && workload_.admit(job, others == 0)) {
        flight->files = *std::move(files);
        break;
      }
      most_in_flight = others - 1;
    }
    const std::lock_guard lock(mutex_);
    flight->source = sources_.take(source_bytes);
    flight->buffer = buffers_.take(flight->buffer_bytes);
    flight->stage_began = StreamClock::now();
    ++in_flight_;
    return flight;
  }

  std::vector<io::Transfer> read_transfers(Flight& flight) {
    return reader_.transfers(flight.reads, flight.files, flight.source);
  }

  std::vector<io::Transfer> write_transfers(Flight& flight) {
    std::vector<io::Transfer> transfers;
    transfers.reserve(flight.writes.size());
    for (const Write& write : flight.writes) {
      transfers.push_back(
          {io::Transfer::Kind::write, write.file, write.offset, write.bytes.data(), write.bytes.size()});
    }
    return transfers;
  }

  void transfer(Flight* flight, Gateway& gateway, std::vector<io::Transfer> (Stream::*list)(Flight&)) noexcept {
    const Stage stage = list == &Stream::read_transfers ? Stage::read : Stage::write;
    const auto one_done = [this, flight, stage, &gateway](const std::exception_ptr& error) {
      if (error) fail(*flight, error);
      if (--flight->open_transfers > 0) return;
      end_stage(*flight, stage);
      gateway.try_put(flight);
      gateway.release_wait();
    };
    std::vector<io::Transfer> transfers;
    attempt(*flight, [&] { transfers = (this->*list)(*flight); });
    gateway.reserve_wait();
    flight->open_transfers = std::max<size_t>(transfers.size(), 1);
    if (transfers.empty()) return one_done(nullptr);
    for (io::Transfer& each : transfers) each.done = one_done;
    if (ranges_) {
      const auto remote =
          std::ranges::partition(transfers, [](const io::Transfer& each) { return !each.file->blob(); });
      std::vector<io::Transfer> ranges(std::make_move_iterator(remote.begin()), std::make_move_iterator(remote.end()));
      transfers.erase(remote.begin(), remote.end());
      if (!ranges.empty()) ranges_->submit(std::move(ranges));
    }
    if (!transfers.empty()) queue_->submit(std::move(transfers));
  }

  Flight* compute(Flight* flight) noexcept {
    if (failed_) flight->failed = true;
    attempt(*flight, [&] {
      const std::vector<std::byte*> reads = flight->reads.pointers(flight->source.data());
      flight->writes = workload_.compute(flight->job, reads, flight->buffer.data());
      reader_.require_intact(flight->reads);
    });
    reader_.drop(flight->source);
    flight->files.clear();
    end_stage(*flight, Stage::compute);
    const std::lock_guard lock(mutex_);
    sources_.give_back(flight->source);
    room_.notify_one();
    return flight;
  }

  void retire(std::unique_ptr<Flight> flight) noexcept {
    attempt(*flight, [&] { workload_.finished(flight->job, flight->writes); });
    const std::lock_guard lock(mutex_);
    buffers_.give_back(flight->buffer);
    report_.bytes_read += flight->reads.file_bytes();
    --in_flight_;
    room_.notify_one();
  }

  void end_stage(Flight& flight, Stage stage) {
    const auto began = std::exchange(flight.stage_began, StreamClock::now());
    stage_times_[static_cast<size_t>(stage)] += (flight.stage_began - began).count();
  }

  template <typename Step>
  void attempt(Flight& flight, const Step& step) noexcept {
    try {
      if (!flight.failed) step();
    } catch (...) {
      fail(flight, std::current_exception());
    }
  }

  void fail(Flight& flight, const std::exception_ptr& error) {
    flight.failed = true;
    fail(error);
  }

  void fail(const std::exception_ptr& error) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = error;
    failed_ = true;
    if (ranges_) ranges_->cancel();
    room_.notify_one();
  }

  Workload& workload_;
  const StreamOptions& options_;
  const uint64_t total_bytes_;
  StreamClock::time_point next_tick_;
  std::array<std::atomic<int64_t>, 3> stage_times_ = {};
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;  // guards the members down to buffers_
  std::condition_variable room_;
  size_t in_flight_ = 0;
  std::exception_ptr error_;
  StreamReport report_;
  io::Arena sources_;
  io::Arena buffers_;

  SourceReader reader_;
  std::unique_ptr<io::TransferQueue> queue_;
  std::optional<io::RangeQueue> ranges_;
};

}  // namespace

void StreamOptions::throw_if_stopped() const {
  if (stop != nullptr && *stop) throw Interrupted();
}

std::string_view name_of(Stage stage) {
  return stage == Stage::read ? "read" : stage == Stage::compute ? "compute" : "write";
}

StreamReport stream(Workload& workload, const StreamOptions& options) {
  const Survey work = survey(workload.job_count(), [&workload](size_t job) { return workload.needs(job); });
  const Budget budget = choose_budget(work, options, io::resident_bytes() + workload.working_bytes());
  const bool mapped = !work.is_remote && (options.io == IoMode::mmap ||
                                          (options.io == IoMode::automatic && io::mostly_cached(work.sample_reads)));
  Stream stream(workload, options, work, budget, mapped);

  // This thread only admits.
  StreamReport report;
  run_with_helpers(budget.threads, [&] { report = stream.run(); });
  return report;
}

}  // namespace togguf::pipeline
