#pragma once

#include <set>

#include "verify/report.h"

namespace togguf::verify {

// Adds a check to the layer if a cache's name or a checksum list states the hash of any of the files. A small text
// that differs gives only a notice, since people edit those.
void check_digests(const std::set<Path>& files, const pipeline::StreamOptions& options, Layer& layer,
                   FileReport& report);

}  // namespace togguf::verify
