#include "api/failures.h"
#include "convert/conversion.h"
#include "convert/part.h"
#include "convert/report_json.h"
#include "convert/request.h"
#include "evaluate/calibrate/calibration.h"
#include "evaluate/report_json.h"
#include "evaluate/runner/find_runtime.h"
#include "evaluate/score/chart.h"
#include "evaluate/score/scoring.h"
#include "tools/bench/bench.h"
#include "tools/bench/estimate.h"
#include "tools/container/container.h"
#include "tools/edit/gguf_edit.h"
#include "tools/inspect/family_list.h"
#include "tools/inspect/inspection.h"
#include "tools/ollama/create_model.h"
#include "tools/release/edit_folder.h"
#include "tools/release/release.h"
#include "tools/report_json.h"
#include "tools/synth/formats.h"
#include "tools/synth/synth.h"
#include "verify/report_json.h"
#include "verify/verification.h"

namespace togguf {

std::string version() { return TOGGUF_VERSION; }

Part parse_part(std::string_view text) {
  return with_failures_only([&] { return convert::parse_part(text); });
}

std::vector<FileType> file_types() { return convert::file_types(); }

ConvertReport convert_model(const ConvertOptions& options, const Observer& observer) {
  return with_failures_only([&] { return convert::run_conversion(options, observer); });
}

RuntimeFacts find_runtime(const RuntimeOptions& options, const Observer& observer) {
  return with_failures_only([&] { return evaluate::find_runtime(options, observer); });
}

CalibrateReport calibrate_model(const CalibrateOptions& options, const Observer& observer) {
  return with_failures_only([&] { return evaluate::run_calibration(options, observer); });
}

ScoreReport score_models(const ScoreOptions& options, const Observer& observer) {
  return with_failures_only([&] { return evaluate::run_scoring(options, observer); });
}

std::string to_svg(const ScoreReport& report) { return evaluate::chart_svg(report); }

ReleaseReport release_model(const ReleaseOptions& options, const Observer& observer) {
  return with_failures_only([&] { return tools::run_release(options, observer); });
}

VerifyReport verify_models(const VerifyOptions& options, const Observer& observer) {
  return with_failures_only([&] { return verify::run_verification(options, observer); });
}

Inspection inspect_model(const Path& source) {
  return with_failures_only([&] { return tools::inspect(source); });
}

CreateReport create_ollama_model(const CreateOptions& options, const Observer& observer) {
  return with_failures_only([&] { return tools::create_model(options, observer); });
}

EditReport edit_metadata(const EditOptions& options, const Observer& observer) {
  return with_failures_only([&] {
    return is_directory(options.file) ? tools::edit_folder(options, observer) : tools::edit_gguf(options, observer);
  });
}

std::vector<ModelFamily> list_families() { return tools::family_list(); }

ContainerReport pack_container(const PackOptions& options, const Observer& observer) {
  return with_failures_only([&] { return tools::pack(options, observer); });
}

ContainerReport unpack_container(const UnpackOptions& options) {
  return with_failures_only([&] { return tools::unpack(options); });
}

std::vector<SynthShape> list_synth_formats() { return tools::synth_formats(); }
std::vector<SynthShape> list_synth_shapes() { return tools::synth_shapes(); }

SynthReport synthesize_checkpoint(const Path& folder, const SynthOptions& options, const Observer& observer) {
  return with_failures_only([&] { return tools::synthesize(folder, options, observer); });
}

EstimateReport estimate_conversion(const EstimateOptions& options, const Observer& observer) {
  return with_failures_only([&] { return tools::run_estimate(options, observer); });
}
std::string to_json(const EstimateReport& report) { return tools::estimate_json(report); }

BenchReport run_benchmark(const BenchOptions& options, const Observer& observer) {
  return with_failures_only([&] { return tools::run_bench(options, observer); });
}

std::string to_json(const ConvertReport& report) { return convert::report_json(report); }
std::string to_json(const CalibrateReport& report) { return evaluate::report_json(report); }
std::string to_json(const ScoreReport& report) { return evaluate::report_json(report); }
std::string to_json(const ReleaseReport& report) { return tools::report_json(report); }
std::string to_json(const VerifyReport& report) { return verify::report_json(report); }
std::string to_json(const Inspection& inspection) { return tools::report_json(inspection); }
std::string to_json(const CreateReport& report) { return tools::report_json(report); }
std::string to_json(const EditReport& report) { return tools::report_json(report); }
std::string to_json(const std::vector<ModelFamily>& families) { return tools::report_json(families); }
std::string to_json(const ContainerReport& report) { return tools::report_json(report); }
std::string to_json(const SynthReport& report) { return tools::report_json(report); }
std::string to_json(const BenchReport& report) { return tools::report_json(report); }

}  // namespace togguf
