#include "convert/part.h"

#include <cstdlib>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace togguf::convert {
namespace {

std::optional<uint64_t> number_in_environment(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  if (const auto number = parse_whole_number(text)) return number;
  throw UsageError("{} is '{}', which is not a number", name, text);
}

std::optional<Part> slurm_array_part() {
  const auto id = number_in_environment("SLURM_ARRAY_TASK_ID");
  if (!id) return std::nullopt;
  const auto first = number_in_environment("SLURM_ARRAY_TASK_MIN");
  const auto last = number_in_environment("SLURM_ARRAY_TASK_MAX");
  if (!first || !last) throw UsageError("SLURM_ARRAY_TASK_ID is set, but SLURM_ARRAY_TASK_MIN or _MAX is not");
  const auto count = number_in_environment("SLURM_ARRAY_TASK_COUNT");
  const uint64_t implied_step = count > 1U ? (*last - *first) / (*count - 1) : 1;
  const uint64_t step = std::max<uint64_t>(number_in_environment("SLURM_ARRAY_TASK_STEP").value_or(implied_step), 1);
  const Part part = {(*id - *first) / step, (*last - *first) / step + 1};
  if (*id < *first || *id > *last || (*id - *first) % step != 0 || part.count != count.value_or(part.count)) {
    throw UsageError(
        "the Slurm array's indices are not evenly spaced; use a range such as --array=1-8, or name the part as I/N");
  }
  return part;
}

std::optional<Part> scheduler_part(std::optional<size_t> given_count) {
  const auto rank = number_in_environment("SLURM_PROCID");
  const auto step_tasks = number_in_environment("SLURM_STEP_NUM_TASKS");
  if (const auto array = slurm_array_part()) {
    // Each array task may start several with srun.
    if (rank && step_tasks) return Part{array->index * *step_tasks + *rank, array->count * *step_tasks};
    return array;
  }
  if (const auto tasks = step_tasks ? step_tasks : number_in_environment("SLURM_NTASKS"); rank && tasks) {
    // The batch script itself runs once, with the variables of a first task but none of a step.
    if (*rank == 0 && *tasks > 1 && !step_tasks && !number_in_environment("SLURM_STEP_ID")) {
      throw UsageError(
          "the job has {0} tasks, but only this one runs, so {1} parts would never be written; start it with srun",
          *tasks, *tasks - 1);
    }
    return Part{*rank, *tasks};
  }
  const auto index = number_in_environment("JOB_COMPLETION_INDEX");
  if (!index) return std::nullopt;
  if (!given_count) throw UsageError("Kubernetes does not tell a pod the Job's completions; use auto/N");
  return Part{*index, *given_count};
}

size_t parse_part_number(std::string_view text) {
  const std::optional<uint64_t> number = parse_whole_number(text);
  if (!number || *number < 1) throw UsageError("'{}' is not a number from 1", text);
  return *number;
}

}  // namespace

void check_part(Part part) {
  constexpr size_t kMostParts = 65535;
  if (part.count > kMostParts) throw UsageError("{} parts are above the limit of {}", part.count, kMostParts);
  if (part.index >= part.count) throw UsageError("there is no part {} of {}", part.index + 1, part.count);
}

Part parse_part(std::string_view text) {
  const std::vector<std::string> halves = split(text, '/');
  const bool is_automatic = halves[0] == "auto";
  if (halves.size() > 2 || (halves.size() == 1 && !is_automatic))
    throw UsageError("'{}' is not I/N, auto or auto/N", text);
  const std::optional<size_t> count =
      halves.size() == 2 ? std::optional<size_t>(parse_part_number(halves[1])) : std::nullopt;
  const std::optional<Part> part =
      is_automatic ? scheduler_part(count) : Part{parse_part_number(halves[0]) - 1, *count};
  if (!part) throw UsageError("auto needs a Slurm array, srun or a Kubernetes indexed Job; elsewhere use I/N");
  if (part->count != count.value_or(part->count)) {
    throw UsageError("Slurm started {} tasks, but {} names {} parts", part->count, text, *count);
  }
  check_part(*part);
  return *part;
}

}  // namespace togguf::convert
