#include "togguf/togguf.h"

#include "pipeline/run.h"
#include "quant/recipe/overrides.h"

namespace togguf {

struct Conversion::State {
  pipeline::Plan plan;
  pipeline::StreamOptions stream;
  std::vector<std::string> notices;
};

Conversion::Conversion(const ConversionOptions& options) {
  if (options.source.empty() || options.output.empty()) throw UsageError("a conversion needs a source and an output");
  pipeline::Request request = {options.source, options.output};
  if (!options.types.empty()) request.types = options.types;
  if (!options.imatrix.empty()) request.imatrix = {.path = options.imatrix};
  for (const std::string& text : options.tensor_types)
    request.recipe.tensor_types.push_back(quant::parse_override(text));
  request.edits.set = options.set;
  if (options.split_max_size > 0) request.splits.max_size = options.split_max_size;
  state_ = std::make_unique<State>(State{pipeline::make_plan(request), {.threads = options.threads}});
  for (const Notice& notice : state_->plan.notices) state_->notices.push_back(notice.text);
  if (options.memory > 0) state_->stream.memory = options.memory;
}

Conversion::Conversion(Conversion&&) noexcept = default;
Conversion& Conversion::operator=(Conversion&&) noexcept = default;
Conversion::~Conversion() = default;

std::vector<OutputFile> Conversion::outputs() const {
  std::vector<OutputFile> outputs;
  outputs.reserve(state_->plan.files.size());
  for (const pipeline::PlannedFile& file : state_->plan.files)
    outputs.push_back({file.path, file.type_name, file.size});
  return outputs;
}

const std::vector<std::string>& Conversion::notices() const { return state_->notices; }

ConversionSummary Conversion::run(const Progress& progress) {
  std::atomic<bool> stop = false;
  pipeline::StreamOptions options = state_->stream;
  options.stop = &stop;
  if (progress) {
    options.on_progress = [&](uint64_t done, uint64_t total) {
      stop = !progress(done, total);
      options.throw_if_stopped();
    };
  }
  try {
    const pipeline::RunReport report = pipeline::run_plan(state_->plan, options);
    for (const Notice& notice : report.notices) state_->notices.push_back(notice.text);
    return {true, report.stream.bytes_read, report.bytes_written, report.bytes_resumed};
  } catch (const Interrupted&) {
    return {};
  }
}

}  // namespace togguf
