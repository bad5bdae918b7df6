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

// A killed process keeps its descriptors for a moment while io_uring winds down.
std::function<void()> giving_up_soon(const Path& target) {
  return [target, attempts = 0]() mutable {
    if (++attempts < 20) return;
    throw InputError(Code{"output-busy"}, target,
                     "another togguf is writing this file; wait for it, or choose another output");
  };
}

}  // namespace

Lock::Lock(const Path& target) : Lock(target, giving_up_soon(target)) {}

Lock::Lock(const Path& target, const std::function<void()>& while_waiting) {
  while (true) {
    file_ = File(target.string() + ".lock", O_RDWR | O_CREAT | O_NOFOLLOW);
    if (flock(file_.descriptor(), LOCK_EX | LOCK_NB) == 0) {
      if (still_named(file_)) return;
    } else if (means_unsupported(errno) || errno == ENOLCK || errno == EPERM) {
      return;  // Lustre without -o flock, Cray's DVS, NFS without a lock manager: better unlocked than unusable.
    } else if (errno != EWOULDBLOCK && errno != EACCES && errno != EINTR) {  // SMB says EACCES for a lock that is held
      throw SystemError(file_.path(), "lock");
    }
    while_waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

Lock::~Lock() { unlink(file_.path().c_str()); }

}  // namespace togguf::io
