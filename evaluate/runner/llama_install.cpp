#include "evaluate/runner/llama_install.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/sha256.h"
#include "base/text.h"
#include "evaluate/runner/runtime_sources.h"
#include "io/os/process.h"
#include "io/os/temporary_folder.h"

namespace togguf::evaluate {
namespace {

namespace fs = std::filesystem;

bool is_there(const Path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

std::vector<Path> folders_in(const Path& folder) {
  std::error_code absent;
  std::vector<Path> folders(fs::directory_iterator(folder, absent), fs::directory_iterator{});
  std::ranges::sort(folders);
  return folders;
}

std::optional<LlamaInstall> install_at_prefix(const Path& prefix) {
  if (!is_there(prefix / "include/llama.h")) return std::nullopt;
  std::vector<Path> folders = folders_in(prefix / "lib");  // Debian has one for each CPU architecture
  folders.insert(folders.begin(), {prefix / "lib", prefix / "lib64", prefix / "build/bin"});
  for (const Path& folder : folders) {
    if (is_there(folder / "libllama.so")) return LlamaInstall{{prefix / "include", prefix / "ggml/include"}, folder};
  }
  return std::nullopt;
}

Path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && Path(cache).is_absolute()) return Path(cache) / "togguf";
  const char* home = std::getenv("HOME");
  if (home == nullptr || !Path(home).is_absolute()) {
    throw Error("togguf-runtime has nowhere to be kept; set XDG_CACHE_HOME or HOME");
  }
  return Path(home) / ".cache/togguf";
}

Path find_compiler(const LlamaInstall& install) {
  const char* named = std::getenv("CXX");
  if (named != nullptr && Path(named).is_absolute() && io::is_program(named)) return named;
  for (const char* name : {named != nullptr ? named : "c++", "c++", "g++", "clang++"}) {
    if (const auto found = io::find_program_on_path(name)) return *found;
  }
  throw Error(ErrorKind::system, {"no-compiler"},
              fmt::format("a C++ compiler is needed once, to make togguf-runtime for the llama.cpp in {}; install g++",
                          install.libraries.string()));
}

// Returns the one source that includes the others, which compiles faster than they do.
Path unpack_sources(const LlamaInstall& install, const Path& folder) {
  fs::create_directory(folder / "runtime");
  std::string all = "#define TOGGUF_LLAMA_LIBRARIES \"";
  for (const unsigned char byte : install.libraries.string()) all += fmt::format("\\{:03o}", byte);
  all += fmt::format("\"\n#define TOGGUF_LLAMA_BYTES {}\n", file_size(install.libraries / "libllama.so"));
  for (const CarriedFile& file : runtime_sources()) {
    io::File(folder / file.name, O_WRONLY | O_CREAT).write_at(0, file.text);
    if (file.name.ends_with(".cpp")) all += fmt::format("#include \"{}\"\n", file.name);
  }
  io::File(folder / "all.cpp", O_WRONLY | O_CREAT).write_at(0, all);
  return folder / "all.cpp";
}

std::string first_fault(const std::string& log) {
  for (const std::string& line : split(log, '\n')) {
    if (line.find("error") != line.npos || line.find("undefined") != line.npos) return line;
  }
  return std::string(trim(log).substr(0, 300));
}

void compile_runtime(const LlamaInstall& install, const Path& program, const convert::Session& session) {
  const Path compiler = find_compiler(install);
  session.step("compiling");
  fs::create_directories(program.parent_path());
  const io::TemporaryFolder folder(program.parent_path());
  std::vector<std::string> command = {compiler, "-std=c++20", "-O2", "-pthread", "-I", folder.path()};
  for (const Path& headers : install.headers) command.insert(command.end(), {"-I", headers});
  // The old kind of search path also holds for the libraries' own dependencies.
  command.insert(command.end(),
                 {unpack_sources(install, folder.path()), "-o", folder / "program", "-L", install.libraries, "-lllama",
                  "-lggml", "-lggml-base", "-ldl", "-Wl,--disable-new-dtags,--allow-shlib-undefined", "-Xlinker",
                  "-rpath", "-Xlinker", install.libraries});
  const io::Process process(command, own_environment(), folder / "log");
  while (!process.ending()) {
    session.quiet_stream().throw_if_stopped();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (process.ending() != "exited with 0") {
    throw InputError(Code{"unfit-llama-cpp"}, install.libraries,
                     "togguf-runtime does not compile against this llama.cpp (builds 9222 and 12651 work): {}",
                     first_fault(process.output()));
  }
  io::File::open_to_read(folder / "program").sync();
  io::rename_durably(folder / "program", program);
}

}  // namespace

std::optional<LlamaInstall> llama_install_in(const Path& folder) {
  const Path start = fs::weakly_canonical(fs::absolute(folder));
  std::vector<Path> prefixes = {start};
  for (const Path& python : folders_in(start / "lib")) {
    if (python.filename().string().starts_with("python3")) prefixes.push_back(python / "site-packages");
  }
  if (start.filename() == "bin")
    prefixes.insert(prefixes.end(), {start.parent_path(), start.parent_path().parent_path()});
  for (const Path& prefix : prefixes) {
    if (auto install = install_at_prefix(prefix)) return install;
  }
  return std::nullopt;
}

Path compiled_runtime(const LlamaInstall& install, const convert::Session& session) {
  const auto library = io::SourceFile::describe(io::File::open_to_read(install.libraries / "libllama.so"));
  std::string made_of = fmt::format("{} {} {}\n", library->path.string(), library->size, library->modified_ns);
  made_of += io::read_file(install.headers.front() / "llama.h", 16 << 20);
  for (const CarriedFile& file : runtime_sources()) made_of += file.text;
  Path program = cache_folder() / ("togguf-runtime-" + sha256(made_of).substr(0, 16));
  if (!io::is_program(program)) compile_runtime(install, program, session);
  return program;
}

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return variables;
}

}  // namespace togguf::evaluate
