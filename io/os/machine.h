#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"

namespace togguf::io {

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<uint64_t> memory;
};

// The tightest limits on this process's cgroup and those above it, in version 1 or 2.
CgroupLimits cgroup_limits(const Path& membership = "/proc/self/cgroup", const Path& root = "/sys/fs/cgroup");

// The cores that this process may run on, or fewer under a CPU quota, which TBB would ignore.
unsigned usable_cores();

uint64_t resident_bytes();
uint64_t peak_resident_bytes();

}  // namespace togguf::io
