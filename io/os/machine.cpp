#include "io/os/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

namespace togguf::io {
namespace {

// The file's number at `index`. Nothing for "max", -1 and a missing file, which all mean no limit.
std::optional<double> positive_number_in(const Path& file, int index = 0) {
  std::ifstream stream(file);
  double number = 0;
  for (int i = 0; i <= index; ++i) stream >> number;
  return stream && number > 0 ? std::optional(number) : std::nullopt;
}

void tighten_limits(CgroupLimits& limits, const Path& group) {
  const auto limit_cpus = [&](std::optional<double> quota, std::optional<double> period) {
    if (quota && period) limits.cpus = std::min(limits.cpus.value_or(INFINITY), *quota / *period);
  };
  limit_cpus(positive_number_in(group / "cpu.max"), positive_number_in(group / "cpu.max", 1));
  limit_cpus(positive_number_in(group / "cpu.cfs_quota_us"), positive_number_in(group / "cpu.cfs_period_us"));
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (const auto bytes = positive_number_in(group / name)) {
      limits.memory = std::min(limits.memory.value_or(UINT64_MAX), static_cast<uint64_t>(*bytes));
    }
  }
}

}  // namespace

CgroupLimits cgroup_limits(const Path& membership, const Path& root) {
  CgroupLimits limits;
  std::ifstream lines(membership);
  // "ID:CONTROLLERS:PATH"; version 2 names no controllers and is mounted at the root.
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    Path group = root / controllers;
    tighten_limits(limits, group);
    for (const Path& step : Path(path).relative_path()) tighten_limits(limits, group /= step);
  }
  return limits;
}

unsigned usable_cores() {
  std::array<cpu_set_t, 8> allowed = {};
  sched_getaffinity(0, sizeof allowed, allowed.data());
  const double cores = CPU_COUNT_S(sizeof allowed, allowed.data());
  return std::max(1U, static_cast<unsigned>(std::ceil(std::min(cores, cgroup_limits().cpus.value_or(cores)))));
}

uint64_t resident_bytes() {
  return static_cast<uint64_t>(positive_number_in("/proc/self/statm", 1).value_or(0)) * sysconf(_SC_PAGESIZE);
}

// Not getrusage, which also counts the parent's memory from before the exec.
uint64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace togguf::io
