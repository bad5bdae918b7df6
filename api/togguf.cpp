#include "togguf/togguf.h"

#include "api/failures.h"
#include "convert/conversion.h"

namespace togguf {
namespace {

ConvertOptions with_every_option(const ConversionOptions& given) {
  ConvertOptions options = {.source = given.source, .output = given.output, .types = given.types};
  if (!given.imatrix.empty()) options.quantize.imatrix = given.imatrix;
  for (const std::string& rule : given.tensor_types) options.quantize.tensor_types.push_back({rule});
  options.edits.set = given.set;
  if (given.split_max_size > 0) options.split_max_size = given.split_max_size;
  options.resources.threads = given.threads;
  if (given.memory > 0) options.resources.memory = given.memory;
  return options;
}

}  // namespace

struct Conversion::State {
  explicit State(const ConvertOptions& options) : session(observer, options.resources), conversion(options, session) {}

  std::vector<std::string> notices;
  std::atomic<bool> stop = false;
  Observer observer = {.on_notice = [this](const Notice& notice) { notices.push_back(notice.text); }, .stop = &stop};
  convert::Session session;
  convert::Conversion conversion;
};

Conversion::Conversion(const ConversionOptions& options)
    : state_(with_failures_only([&] { return std::make_unique<State>(with_every_option(options)); })) {}

Conversion::Conversion(Conversion&&) noexcept = default;
Conversion& Conversion::operator=(Conversion&&) noexcept = default;
Conversion::~Conversion() = default;

std::vector<OutputFile> Conversion::outputs() const {
  const std::vector<ConvertedFile>& files = state_->conversion.report().files;
  std::vector<OutputFile> outputs;
  outputs.reserve(files.size());
  for (const ConvertedFile& file : files) outputs.push_back({file.path, file.type, file.bytes});
  return outputs;
}

const std::vector<std::string>& Conversion::notices() const { return state_->notices; }

ConversionSummary Conversion::run(const Progress& progress) {
  state_->stop = false;
  state_->observer.on_progress = [&](uint64_t done, uint64_t total) {
    if (!progress || progress(done, total)) return;
    state_->stop = true;
    throw Interrupted();
  };
  try {
    with_failures_only([&] { state_->conversion.run(state_->session); });
  } catch (const Failure& failure) {
    if (failure.kind() != ErrorKind::interrupted) throw;
    return {};
  }
  const RunTotals& totals = state_->conversion.report().totals;
  return {.finished = true,
          .bytes_read = totals.bytes_read,
          .bytes_written = totals.bytes_written,
          .bytes_resumed = totals.bytes_resumed};
}

}  // namespace togguf
