#pragma once

#include <cstdint>
#include <span>

#include "pipeline/stream/stream.h"

namespace togguf::tools {

// The disk's limit: how long it takes to read `inputs` from cold while it writes `write_bytes` to the new file `output`
// and flushes them, with deep queues and no computing. Removes `output` again.
double disk_seconds(std::span<const Path> inputs, const Path& output, uint64_t write_bytes,
                    const pipeline::StreamOptions& options);

// Flushes the files and drops them from the page cache.
void evict_from_cache(std::span<const Path> files);

}  // namespace togguf::tools
