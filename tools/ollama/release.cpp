#include "tools/ollama/release.h"

#include <re2/re2.h>
#include <unistd.h>

#include <chrono>
#include <thread>
#include <vector>

#include "base/stopwatch.h"
#include "base/text.h"
#include "io/os/process.h"
#include "io/os/temporary_folder.h"

namespace togguf::tools {
namespace {

struct LlamaServerBuild {
  OllamaRelease since;
  uint32_t build;
};

// From LLAMA_CPP_VERSION in each release's source.
constexpr LlamaServerBuild kLlamaServerBuilds[] = {
    {{{0, 30, 0}}, 9452},  {{{0, 30, 1}}, 9479},   {{{0, 30, 4}}, 9493},   {{{0, 30, 5}}, 9509},
    {{{0, 30, 9}}, 9626},  {{{0, 30, 10}}, 9672},  {{{0, 30, 11}}, 9781},  {{{0, 31, 0}}, 9840},
    {{{0, 31, 2}}, 9888},  {{{0, 32, 2}}, 10069},  {{{0, 32, 3}}, 10091},  {{{0, 32, 6}}, 10242},
    {{{0, 32, 8}}, 10353}, {{{0, 32, 10}}, 10380}, {{{0, 32, 14}}, 10434}, {{{0, 32, 15}}, 10488},
};

// It would wait for a silent server without a limit.
constexpr double kVersionSeconds = 5;

std::string output_of_version_flag(const Path& program) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  const io::TemporaryFolder folder;
  const io::Process process({program, "--version"}, std::move(environment), folder / "log");
  for (const Stopwatch waited; !process.ending() && waited.seconds() < kVersionSeconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return process.output();
}

}  // namespace

std::optional<OllamaRelease> OllamaRelease::parse(std::string_view text) {
  if (text == "newest") return OllamaRelease();
  if (text.starts_with('v')) text.remove_prefix(1);
  const std::vector<std::string> parts = split(text.substr(0, text.find_first_of("-+")), '.');
  if (parts.size() != 2 && parts.size() != 3) return std::nullopt;
  OllamaRelease release = {{0, 0, 0}};
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto number = parse_number<uint16_t>(parts[i]);
    if (!number) return std::nullopt;
    release.numbers[i] = *number;
  }
  const bool is_built_from_source = release == OllamaRelease{{0, 0, 0}};
  return is_built_from_source ? OllamaRelease() : release;
}

std::string OllamaRelease::text() const {
  return *this == OllamaRelease() ? "newest" : fmt::format("{}.{}.{}", numbers[0], numbers[1], numbers[2]);
}

std::string OllamaRelease::name() const { return *this == OllamaRelease() ? "Ollama" : "Ollama " + text(); }

std::optional<uint32_t> OllamaRelease::llama_cpp_build() const {
  std::optional<uint32_t> build;
  for (const LlamaServerBuild& known : kLlamaServerBuilds) {
    if (known.since <= *this && *this <= kLastKnownOllama) build = known.build;
  }
  return build;
}

OllamaRelease choose_ollama_release(const std::optional<std::string>& named, Notices& notices) {
  if (named) {
    if (const auto release = OllamaRelease::parse(*named)) return *release;
    throw UsageError("'{}' is not a release of Ollama, such as 0.24, 0.32.15 or newest", *named);
  }
  const std::optional<Path> program = io::find_program_on_path("ollama");
  if (!program) return {};
  // The server's version comes first. The client's follows if it differs, or if no server answers.
  std::string version;
  RE2::PartialMatch(output_of_version_flag(*program), R"((?:ollama|client) version is (\S+))", &version);
  if (const auto release = OllamaRelease::parse(version)) return *release;
  notices.push_back({"ollama-version-unknown",
                     fmt::format("{} did not tell its version, so the model is for the newest", program->string())});
  return {};
}

}  // namespace togguf::tools
