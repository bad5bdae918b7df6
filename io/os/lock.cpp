#include "io/os/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace togguf::io {
namespace {

// The holder removes the file when it is done, and a lock on a removed file keeps nobody out.
bool still_named(const File& file) {
  struct stat held = {};
  struct stat named = {};
  return fstat(file.descriptor(), &held) == 0 && stat(file.path().c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace

Lock::Lock(const Path& target) {
  // A killed process keeps its descriptors for a moment while io_uring winds down.
  for (int attempt = 0; attempt < 20; ++attempt) {
    file_ = File(target.string() + ".lock", O_RDWR | O_CREAT | O_NOFOLLOW);
    if (flock(file_.descriptor(), LOCK_EX | LOCK_NB) == 0) {
      if (still_named(file_)) return;
    } else if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) {
      return;  // Lustre without -o flock, NFS without a lock manager: better unlocked than unusable.
    } else if (errno != EWOULDBLOCK) {
      throw SystemError(file_.path(), "lock");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  throw InputError(target, "another togguf is writing this file; wait for it, or choose another output");
}

Lock::~Lock() { unlink(file_.path().c_str()); }

}  // namespace togguf::io
