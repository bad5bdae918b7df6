// Every codec's speed on one core, by CPU time. Besides Google Benchmark's flags, it reads the environment:
//   BENCH_GGML     an installed libggml-base.so, to report its speed and error beside ours
//   BENCH_WEIGHTS  a distribution or file (see samples.h); heavy by default
//   BENCH_SKEW     how uneven the importance is; 1 by default
//   BENCH_TARGET   a Highway target below this CPU's best, such as AVX2
//   BENCH_ROWS     rows of 2,048 weights; 32 by default, the size of the pipeline's strips
#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <stdexcept>

#include "base/shape.h"
#include "bench/samples.h"
#include "quant/codec.h"
#include "simd/target.h"

namespace togguf::bench {
namespace {

std::string setting(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

class Ggml {
 public:
  explicit Ggml(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
  }

  bool needs_importance(TensorType type) const { return call<bool>("ggml_quantize_requires_imatrix", type); }
  void prepare(TensorType type) const { call<void>("ggml_quantize_init", type); }
  void quantize(TensorType type, const quant::Rows& rows, std::byte* out) const {
    call<size_t>("ggml_quantize_chunk", type, rows.weights, out, int64_t{0}, static_cast<int64_t>(rows.count),
                 static_cast<int64_t>(rows.length), rows.importance);
  }

 private:
  template <class Result, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

  void* library_;
};

// The root of the importance-weighted squared error, as a share of the weights' own.
double relative_error(TensorType type, const quant::Rows& rows, const std::vector<std::byte>& blocks) {
  std::vector<float> decoded(rows.count * rows.length);
  quant::dequantize(type, blocks.data(), decoded.size(), decoded.data());
  double error = 0;
  double total = 0;
  for (size_t i = 0; i < decoded.size(); ++i) {
    const double importance = rows.importance != nullptr ? rows.importance[i % rows.length] : 1;
    const double weight = rows.weights[i];
    error += importance * (weight - decoded[i]) * (weight - decoded[i]);
    total += importance * weight * weight;
  }
  return std::sqrt(error / total);
}

// Seconds a call, over a few milliseconds of calls.
template <class Call>
double time_briefly(const Call& call) {
  const double start = thread_seconds();
  int calls = 0;
  for (; calls == 0 || thread_seconds() - start < 0.004; ++calls) call();
  return (thread_seconds() - start) / calls;
}

// The two take turns, so that both meet the same load on a shared core, and each one's best turn counts.
void compare_with(const Ggml& ggml, benchmark::State& state, TensorType type, const quant::Rows& rows, double error) {
  std::vector<std::byte> ours(byte_size(type, rows.count * rows.length));
  std::vector<std::byte> theirs(ours.size());
  ggml.prepare(type);
  double our_seconds = INFINITY;
  double their_seconds = INFINITY;
  for (int turn = 0; turn < 5; ++turn) {
    our_seconds = std::min(our_seconds, time_briefly([&] { quant::quantize(type, rows, ours.data()); }));
    their_seconds = std::min(their_seconds, time_briefly([&] { ggml.quantize(type, rows, theirs.data()); }));
  }
  state.counters["ggml_Mw/s"] = 1e-6 * static_cast<double>(rows.count * rows.length) / their_seconds;
  state.counters["speedup"] = their_seconds / our_seconds;
  if (ours == theirs) {
    state.SetLabel("same bytes");
  } else {
    state.counters["error_ratio"] = error / relative_error(type, rows, theirs);
  }
}

void time_quantize(benchmark::State& state, TensorType type, const quant::Rows& rows, const Ggml* ggml) {
  const size_t count = rows.count * rows.length;
  std::vector<std::byte> ours(byte_size(type, count));
  quant::quantize(type, rows, ours.data());  // builds any tables
  const double start = thread_seconds();
  for ([[maybe_unused]] auto iteration : state) quant::quantize(type, rows, ours.data());
  const double seconds = (thread_seconds() - start) / static_cast<double>(state.iterations());
  const double error = relative_error(type, rows, ours);
  state.counters["Mw/s"] = 1e-6 * static_cast<double>(count) / seconds;
  state.counters["error"] = error;
  if (ggml != nullptr && (rows.importance != nullptr || !ggml->needs_importance(type))) {
    compare_with(*ggml, state, type, rows, error);
  }
}

// As a conversion meets it: each call's weights are new to every cache.
void time_from_bf16(benchmark::State& state, TensorType type, const quant::Rows& rows) {
  constexpr size_t kBeyondCaches = 128 << 20;
  const size_t count = rows.count * rows.length;
  static const std::vector<std::byte> stored = [&] {
    std::vector<std::byte> copies(round_up(kBeyondCaches, 2 * count));
    for (size_t at = 0; at < copies.size(); at += 2 * count) quant::quantize(TensorType::BF16, rows, &copies[at]);
    return copies;
  }();
  std::vector<std::byte> blocks(byte_size(type, count));
  static size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    if (!quant::quantize_bf16(type, {&stored[next], rows.count, rows.length}, blocks.data())) {
      return state.SkipWithError("a weight does not fit");
    }
    next = (next + 2 * count) % stored.size();
  }
  state.counters["Mw/s"] = {1e-6 * static_cast<double>(count), benchmark::Counter::kIsIterationInvariantRate};
}

void time_dequantize(benchmark::State& state, TensorType type, const quant::Rows& rows) {
  std::vector<float> decoded(rows.count * rows.length);
  std::vector<std::byte> blocks(byte_size(type, decoded.size()));
  quant::quantize(type, rows, blocks.data());
  for ([[maybe_unused]] auto iteration : state) quant::dequantize(type, blocks.data(), decoded.size(), decoded.data());
  state.counters["Mw/s"] = {1e-6 * static_cast<double>(decoded.size()), benchmark::Counter::kIsIterationInvariantRate};
}

void choose_target(const std::string& name) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
  }
  if (name != simd::target_name()) throw std::runtime_error("this CPU has no target " + name);
  benchmark::AddCustomContext("target", name);
}

void run_benchmarks() {
  choose_target(setting("BENCH_TARGET", std::string(simd::target_name())));
  const std::string library = setting("BENCH_GGML", "");
  const std::optional<Ggml> loaded = library.empty() ? std::nullopt : std::optional<Ggml>(library);
  const Ggml* ggml = loaded ? &*loaded : nullptr;
  const size_t row_count = std::stoul(setting("BENCH_ROWS", "32"));
  const std::vector<float> weights = sample_weights(setting("BENCH_WEIGHTS", "heavy"), row_count);
  const std::vector<float> importance = sample_importance(std::stof(setting("BENCH_SKEW", "1")));
  const quant::Rows plain{weights.data(), row_count, kRowLength};
  const quant::Rows weighted{weights.data(), row_count, kRowLength, importance.data()};

  for (const TypeLayout& layout : type_layouts()) {
    if (!quant::has_codec(layout.type)) continue;
    const std::string name(layout.name);
    benchmark::RegisterBenchmark((name + "/plain").c_str(), time_quantize, layout.type, plain, ggml);
    if (is_quantized(layout.type)) {
      benchmark::RegisterBenchmark((name + "/importance").c_str(), time_quantize, layout.type, weighted, ggml);
      benchmark::RegisterBenchmark((name + "/bf16").c_str(), time_from_bf16, layout.type, plain);
    }
    benchmark::RegisterBenchmark((name + "/decode").c_str(), time_dequantize, layout.type, weighted);
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace togguf::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    togguf::bench::run_benchmarks();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernel_bench: %s\n", error.what());
    return 1;
  }
}
