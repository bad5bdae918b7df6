#include "io/transfer/transfer_queue.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/shape.h"

namespace togguf::io {
namespace {

InputError shrunk_file(const Transfer& transfer) {
  return {transfer.file->path(),
          "cannot be read up to byte {}; it was cut short during the run, or the disk is failing",
          transfer.offset + transfer.size - transfer.slack};
}

// Returns whether the transfer is whole.
bool take_result(Transfer& transfer, int64_t result) {
  const bool writing = transfer.kind == Transfer::Kind::write;
  if (result == -EINTR || result == -EAGAIN) return false;
  if (transfer.kind == Transfer::Kind::populate) {
    // Before Linux 5.14 the advice is unknown, and page faults do the reading.
    if (result == -EINVAL) return true;
    if (result == -EFAULT) throw shrunk_file(transfer);
    if (result == 0) result = transfer.next_size();
  }
  if (result < 0) throw SystemError(transfer.file->path(), writing ? "write" : "read", static_cast<int>(-result));
  auto moved = static_cast<uint64_t>(result);
  if (moved >= transfer.size - transfer.slack) return true;
  if ((fcntl(transfer.file->descriptor(), F_GETFL) & O_DIRECT) != 0) moved = round_down(moved, block_size());
  if (moved == 0 && writing) throw SystemError(transfer.file->path(), "write", ENOSPC);
  if (moved == 0) throw shrunk_file(transfer);
  transfer.offset += moved;
  transfer.data += moved;
  transfer.size -= moved;
  return false;
}

}  // namespace

uint64_t block_size() {
  static const uint64_t size = std::max<uint64_t>(4096, sysconf(_SC_PAGESIZE));
  return size;
}

uint32_t Transfer::next_size() const { return std::min(size, uint64_t{1} << 30); }

bool Transfer::advance(int64_t result) {
  std::exception_ptr error;
  try {
    if (!take_result(*this, result)) return false;
  } catch (...) {
    error = std::current_exception();
  }
  done(error);
  return true;
}

}  // namespace togguf::io
