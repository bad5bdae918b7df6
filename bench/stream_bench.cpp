// What the stream itself can carry, with the kernels and the disk both taken out: jobs that read one block of a hole
// and compute nothing. A real job has about 4 MB, so 10 GB/s takes 2,500 jobs a second.
#include <benchmark/benchmark.h>
#include <fcntl.h>

#include "io/transfer/transfer_queue.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {
namespace {

class EmptyJobs final : public Workload {
 public:
  explicit EmptyJobs(const io::File& file) : block_{io::SourceFile::describe(file), 0, io::block_size()} {}

  size_t job_count() const override { return 20'000; }
  // A buffer as large as a real job's keeps as many in flight.
  JobNeeds needs(size_t /*job*/) const override { return {{block_}, 4 << 20}; }
  std::vector<Write> compute(size_t /*job*/, std::span<const std::byte* const> /*reads*/,
                             std::byte* /*buffer*/) override {
    return {};
  }

 private:
  io::ByteRange block_;
};

void empty_jobs(benchmark::State& state, IoMode mode) {
  const io::File file(std::filesystem::temp_directory_path() / "togguf-stream-bench", O_RDWR | O_CREAT | O_EXCL);
  file.resize(io::block_size());
  EmptyJobs jobs(file);
  while (state.KeepRunning()) stream(jobs, {.threads = static_cast<unsigned>(state.range(0)), .io = mode});
  state.SetItemsProcessed(state.iterations() * jobs.job_count());
  io::remove_file(file.path());
}

BENCHMARK_CAPTURE(empty_jobs, direct, IoMode::direct)->ArgName("threads")->Arg(2)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(empty_jobs, mmap, IoMode::mmap)->ArgName("threads")->Arg(2)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(empty_jobs, sync, IoMode::sync)->ArgName("threads")->Arg(2)->Arg(64)->UseRealTime();

}  // namespace
}  // namespace togguf::pipeline
