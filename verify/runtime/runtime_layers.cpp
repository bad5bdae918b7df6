#include "verify/runtime/runtime_layers.h"

#include <memory>

#include "verify/file/graph_layer.h"
#include "verify/runtime/probes.h"

namespace togguf::verify {
namespace {

// One runtime with one model.
class Trial {
 public:
  Trial(const Path& file, const Metadata& metadata, const Runtime& runtime)
      : file_(file), metadata_(metadata), runtime_(runtime) {}

  // Fills the rest of the graph layer and the start of the dispatch layer, on the CPU.
  RuntimeAttempt load_and_evaluate(FileReport& report) {
    RuntimeAttempt attempt{runtime_.program};
    if (!report.graph.check("load", [&] { return load(report.serving); })) {
      const std::string& cause = report.graph.checks.back().detail;
      attempt.loads = Status::failed;
      // Any other ending, such as a crash, does not tell how far it got.
      if (cause.find("error loading model") != std::string::npos) attempt.parses = Status::passed;
      if (cause.find("gguf_init") != std::string::npos || cause.find("load model from") != std::string::npos)
        attempt.parses = Status::failed;
      return attempt;
    }
    const bool runs = report.dispatch.check("CPU", [&] {
      on_cpu_ = evaluate_prompt(*server_, metadata_);
      return "evaluates a prompt to finite numbers";
    });
    return {runtime_.program, Status::passed, Status::passed, runs ? Status::passed : Status::failed};
  }

  const Evaluation& on_cpu() const { return on_cpu_; }

  void serve(FileReport& report) const {
    if (!report.serving.failed()) check_serving(*server_, metadata_, report);
  }

  void compare_devices(Layer& dispatch) {
    server_.reset();  // so that the model is in memory once
    std::vector<std::string> devices;
    dispatch.check("devices", [&] {
      devices = list_devices(runtime_);
      return devices.empty() ? "the runtime lists none to compare with" : "the runtime lists " + join(devices);
    });
    for (const std::string& device : devices) {
      dispatch.check(device, [&] { return require_agreement(on_cpu_, evaluate_prompt(*start(device), metadata_)); });
    }
  }

 private:
  // llama-server gives up on a template that it cannot parse. A second start tells that from a fault of the model.
  std::string load(Layer& serving) {
    try {
      server_ = start("none");
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("template") == std::string_view::npos) throw;
      own_template_ = false;
      server_ = start("none");
      serving.checks.push_back({"template", Status::failed, error.what()});
    }
    return runtime_.program.string() + " loads it";
  }

  // A device gets as many layers as the runtime finds room for.
  std::unique_ptr<Server> start(const std::string& device) const {
    std::vector<std::string> options = {"--model", std::filesystem::absolute(file_), "--ctx-size", "512", "--device",
                                        device};
    if (device == "none") options.insert(options.end(), {"--n-gpu-layers", "0", "--no-op-offload"});
    if (is_encoder(metadata_)) options.insert(options.end(), {"--embeddings", "--pooling", "mean"});
    if (!own_template_) options.insert(options.end(), {"--chat-template", "chatml"});
    return std::make_unique<Server>(runtime_, std::move(options));
  }

  const Path& file_;
  const Metadata& metadata_;
  const Runtime& runtime_;
  bool own_template_ = true;
  std::unique_ptr<Server> server_;
  Evaluation on_cpu_;
};

void require_no_failure(const Layer& layer) {
  if (layer.failed()) throw Error("{}", layer.checks.back().detail);
}

}  // namespace

void check_in_runtimes(const Path& file, const Metadata& metadata, std::span<const Runtime> runtimes, bool cross_load,
                       FileReport& report) {
  const bool sound = !report.format.failed() && !report.graph.failed();
  if (!sound && !cross_load) return;
  std::optional<Evaluation> first_result;
  for (const Runtime& runtime : runtimes) {
    const bool decides = sound && &runtime == runtimes.data();
    FileReport aside;
    FileReport& findings = decides ? report : aside;
    Trial trial(file, metadata, runtime);
    const bool runs = report.attempts.emplace_back(trial.load_and_evaluate(findings)).runs == Status::passed;
    if (cross_load) {
      report.cross_load.check(runtime.program, [&]() -> std::string {
        require_no_failure(findings.graph);
        require_no_failure(findings.dispatch);
        if (first_result) return "runs; " + require_agreement(*first_result, trial.on_cpu());
        first_result = trial.on_cpu();
        return "runs";
      });
    }
    if (!decides || !runs) continue;
    trial.serve(report);
    trial.compare_devices(report.dispatch);
  }
}

}  // namespace togguf::verify
