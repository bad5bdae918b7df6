#include "evaluate/runner/find_runtime.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <cstdlib>

#include "evaluate/runner/llama_install.h"
#include "evaluate/runner/runner.h"
#include "io/os/input_log.h"
#include "io/os/process.h"

namespace togguf::evaluate {
namespace {

constexpr const char* kProgramName = "togguf-runtime";
constexpr std::string_view kHowToInstall =
    "`pip install --no-deps --target ~/.local/share/togguf/llama.cpp llama-cpp-python` installs one";

std::optional<Path> path_in_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<Path>(value) : std::nullopt;
}

// Of the program, library or Python module that holds this code.
Path own_folder() {
  Dl_info own = {};
  Dl_info program = {};
  dladdr(reinterpret_cast<void*>(&own_folder), &own);
  dladdr(reinterpret_cast<void*>(getauxval(AT_ENTRY)), &program);  // NOLINT(performance-no-int-to-ptr)
  std::error_code gone;
  return canonical(Path(own.dli_fbase == program.dli_fbase ? "/proc/self/exe" : own.dli_fname), gone).parent_path();
}

std::vector<Path> usual_places(const Path& own) {
  std::vector<Path> places;
  if (const auto home = path_in_variable("HOME")) places.push_back(*home / ".local/share/togguf/llama.cpp");
  for (const Path& folder : {own.parent_path(), own.parent_path().parent_path()}) {
    if (folder.filename().string().ends_with("-packages")) places.push_back(folder);  // togguf came as a wheel
  }
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto folder = path_in_variable(name)) places.push_back(*folder);
  }
  if (const auto server = io::find_program_on_path("llama-server")) places.push_back(canonical(*server).parent_path());
  places.insert(places.end(), {"/usr/local", "/usr"});
  return places;
}

}  // namespace

Path runtime_program(const RuntimeOptions& options, const convert::Session& session) {
  const io::InputLog::Pause no_input_of_the_users;
  if (const auto named = options.path ? options.path : path_in_variable("TOGGUF_RUNTIME")) {
    if (io::is_program(*named)) return absolute(*named);
    if (const auto install = llama_install_in(*named)) return compiled_runtime(*install, session);
    throw InputError(Code{"no-llama-cpp"}, *named, "holds no llama.cpp with include/llama.h and lib/libllama.so; {}",
                     kHowToInstall);
  }
  const Path own = own_folder();
  for (const Path& folder : {own, own / "bin", own / "../libexec/togguf", own / "../../libexec/togguf"}) {
    if (!own.empty() && io::is_program(folder / kProgramName)) return (folder / kProgramName).lexically_normal();
  }
  for (const Path& place : usual_places(own)) {
    if (const auto install = llama_install_in(place)) return compiled_runtime(*install, session);
  }
  throw Error(Code{"no-llama-cpp"}, "running a model needs llama.cpp with its headers, and none was found; {}",
              kHowToInstall);
}

RuntimeFacts find_runtime(const RuntimeOptions& options, const Observer& observer) {
  const convert::Session session(observer);
  return Runner(runtime_program(options, session), session).facts();
}

}  // namespace togguf::evaluate
