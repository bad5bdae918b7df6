#pragma once

#include <optional>

#include "base/error.h"
#include "pipeline/output/journal.h"

namespace togguf::pipeline {

// Whether a file that has its name keeps its last journal, as a receipt that lets a later run keep the file.
enum class Receipt { dropped, kept };

// The files that stand for one output.
struct OutputNames {
  explicit OutputNames(const Path& output)
      : named(output), partial(output.string() + ".partial"), journal(output.string() + ".journal") {}

  // Nothing if it is missing or damaged.
  std::optional<Journal> read_journal() const;
  // Of `named`, which exists. Nothing if it has none, or has been written to since.
  std::optional<Journal> read_receipt() const;

  // Ties the journal to the whole file `partial`, so that it outlasts this run.
  void leave_waiting(Journal whole, Receipt receipt) const;
  // The same for a file that has its name, or is about to get it. The receipt is an attribute of the file, and only
  // where there are none does it stay beside it.
  void attach_receipt(const Path& file, Journal whole) const;
  // Renames `partial`.
  void publish(Receipt receipt) const;
  // Removes the work in progress.
  void discard(Receipt receipt) const noexcept;

  Path named;
  Path partial;
  Path journal;
};

// Sets a finished file's time to now, and its receipt stays good.
void touch_finished_file(const Path& path);

}  // namespace togguf::pipeline
