#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

// Keeps only a little of a mapped model in memory: what comes next is read ahead, and what was used is let go.
namespace togguf::runtime {

// While it lives, the files that are mapped whole are taken for the model, and none of their pages is read yet.
class LoadingModel {
 public:
  LoadingModel();
  ~LoadingModel();
  LoadingModel(const LoadingModel&) = delete;
  LoadingModel& operator=(const LoadingModel&) = delete;
};

bool is_mapped_weight(const void* address);
// Takes the model's pages out of this process. They stay in the page cache while there is room.
void release_mapped_weights();

class WeightPager {
 public:
  WeightPager(size_t slice_bytes, size_t read_ahead_bytes);
  ~WeightPager();
  WeightPager(const WeightPager&) = delete;
  WeightPager& operator=(const WeightPager&) = delete;

  // In the order in which each batch uses them, before start().
  void expect(const std::string& name, const void* start, size_t bytes);
  void start();

  // The tensor's bytes before `end` are done with, `bytes` of them since the last call.
  void used(const std::string& name, size_t end, size_t bytes);
  // Of one pass over the tensors.
  double share_done() const;

 private:
  struct Stop {
    std::string name;
    const char* start;
    size_t bytes;
    uint64_t position;  // within a pass
  };

  void read_ahead();

  size_t slice_bytes_;
  size_t read_ahead_bytes_;
  std::vector<Stop> route_;
  uint64_t pass_bytes_ = 0;
  uint64_t passes_ = 0;
  size_t stop_ = 0;
  size_t held_bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable moved_;
  uint64_t position_ = 0;  // over all passes
  bool ending_ = false;
  std::thread reader_;
};

}  // namespace togguf::runtime
