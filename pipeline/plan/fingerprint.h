#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/jobs/jobs.h"
#include "pipeline/plan/plan.h"
#include "quant/codec.h"

// Hashes that tell one conversion from another. A file's bytes follow from its resume_fingerprint() and its tasks'
// digests together. Those that are text have 32 hexadecimal digits.
namespace togguf::pipeline {

std::string checksum(std::string_view bytes);

// Of a sample of every piece of every tensor, and of its importance: tells two fine-tunes of one model apart, wherever
// they are stored. It misses a small repair, so no work is kept on its word alone.
std::string content_id(const Plan& plan);

// Of what the splits of one model must agree on. Depends on no path, time or host.
std::string plan_id(std::string_view content_id, const Metadata& metadata, std::span<const io::GgufTensor> tensors,
                    const SplitOptions& splits);

using Quantizer = void (*)(TensorType type, const quant::Rows& rows, std::byte* out);

// Of how the plan's file number `file` is made from source bytes: the version, the header, the views, the encodings,
// and what each codec in use makes of a fixed block. Depends on no path, time or host.
std::string resume_fingerprint(const Plan& plan, size_t file, Quantizer quantize = quant::quantize);

// Of all that each task of a job reads: its source bytes, importance and second moments. They are taken share by share,
// so that each strip can add the bytes that it has just brought into the cache. How a task is shared out makes no
// difference.
class TaskDigests {
 public:
  // `bytes` as for for_each_strip(). It and the job must outlive this.
  TaskDigests(const Plan& plan, const Job& job, std::span<const std::byte* const> bytes);

  // Thread-safe. Takes in as much of the task's bytes as falls to its weights [first, first + count).
  void add_share(size_t task, uint64_t first, uint64_t count);
  // Once the shares cover the task.
  uint64_t of(size_t task) const { return tasks_[task].sum; }

 private:
  // Of each chunk, or 0 until it is known. Tasks that read the same range share them.
  using ChunkHashes = std::vector<std::atomic<uint64_t>>;
  struct TaskBytes {
    uint64_t seed = 0;
    std::vector<std::span<const std::byte>> ranges;
    std::atomic<uint64_t> sum = 0;
  };

  const Job& job_;
  std::vector<TaskBytes> tasks_;
  std::map<std::pair<const std::byte*, size_t>, ChunkHashes> hashes_;
};

// Of the inodes, sizes and times, or remote versions, of the inputs that one file is made from. While it holds, so do
// the digests.
struct SourceStamp {
  std::string text;
  // False where times are made up, as in a squashfs image: two models can then share a stamp.
  bool is_reliable = true;
};
SourceStamp source_stamp(const Plan& plan, size_t file);

// Of this host and the source's path: tells a source that has changed from another node's copy of it.
std::string source_place(const Plan& plan);

}  // namespace togguf::pipeline
