#pragma once

#include "togguf/options.h"
#include "togguf/run.h"

namespace togguf {

struct EstimateOptions {
  std::filesystem::path source = {};  // as for a conversion
  std::filesystem::path output = {};  // its folder or bucket is measured, and it is not written
  std::vector<std::string> types = {"q4_k_m"};
  std::optional<std::filesystem::path> scratch = {};  // as DeliveryOptions::scratch
  double sample_seconds = 3;                          // about the most that each measurement takes
  Resources resources = {};
};

// One type by itself.
struct TypeEstimate {
  std::string type;
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  double core_seconds = 0;  // of decoding and quantizing
  double seconds = 0;       // on this machine alone
  std::string limit;        // "read", "compute" or "write"

  unsigned useful_threads = 0;  // with this many, computing keeps up with reading and writing
  // For parts of about ten minutes on machines like this one, if the two places keep their speed for each.
  size_t parts = 1;
  uint64_t split_size = 0;
  double part_seconds = 0;
};

struct EstimateReport {
  double read_bytes_per_second = 0;
  double write_bytes_per_second = 0;
  double plan_seconds = 0;
  StreamFacts stream;
  std::vector<TypeEstimate> types;
  RunTotals totals;
};

// Reads and quantizes samples of the model, and writes noise beside the output, which is gone afterwards.
TOGGUF_API EstimateReport estimate_conversion(const EstimateOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const EstimateReport& report);

}  // namespace togguf
