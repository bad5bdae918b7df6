#include <sys/resource.h>

#include <csignal>
#include <vector>

#include "cli/commands.h"
#include "cli/signals.h"

#ifdef TOGGUF_MIMALLOC
#include <mimalloc-new-delete.h>
#endif

int main(int argc, char** argv) {
  // A file size limit becomes an ordinary write error.
  std::signal(SIGXFSZ, SIG_IGN);
  // A long ladder of splits has many files open.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const int status = togguf::cli::run(std::vector<std::string>(argv, argv + argc));
  if (status != 0) togguf::cli::die_if_signalled();
  return status;
}
