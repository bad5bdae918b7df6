#include "tools/bench/kernel_rates.h"

#include <algorithm>
#include <ctime>
#include <functional>

#include "io/os/arena.h"
#include "io/transfer/transfer_queue.h"
#include "quant/codec.h"
#include "simd/floats.h"
#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"
#include "tools/synth/noise.h"

namespace togguf::tools {
namespace {

// One square matrix, as large as an expert of the largest models.
constexpr uint64_t kBenchSide = 4096;
constexpr uint64_t kBenchWeights = kBenchSide * kBenchSide;

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

// The first call is not timed, since it builds tables and touches fresh memory.
double calls_per_second(double seconds, const std::function<void()>& call) {
  call();
  const double began = thread_cpu_seconds();
  double elapsed = 0;
  uint64_t calls = 0;
  for (uint64_t batch = 1; calls == 0 || elapsed < seconds; batch = calls / 4 + 1) {
    for (uint64_t i = 0; i < batch; ++i) call();
    calls += batch;
    elapsed = thread_cpu_seconds() - began;
  }
  return static_cast<double>(calls) / elapsed;
}

struct DecoderCase {
  std::string_view name;
  Encoding encoding;
  std::vector<Noise> contents;  // of each of its source_ranges()
  bool transposed = false;
  bool moved = false;
};

std::vector<DecoderCase> decoder_cases() {
  using enum io::Dtype;
  using enum Noise;
  using enum ScaledEncoding::Code;
  const PlainEncoding bf16{BF16};
  const ScaledEncoding fp8{e4m3, 8, kBenchSide, {kBenchSide, kBenchSide, 128, 128}, {{}, F32}};
  const ScaledEncoding int4{offset_integer, 4, kBenchSide / 2, {kBenchSide, kBenchSide, 1, 32}, {{}, BF16}};
  const ScaledEncoding mxfp4{e2m1, 4, kBenchSide / 2, {kBenchSide, kBenchSide, 1, 32}, {{}, F8_E8M0}};
  const ScaledEncoding mxfp8{e4m3, 8, kBenchSide, {kBenchSide, kBenchSide, 1, 32}, {{}, F8_E8M0}};
  const ScaledEncoding nvfp4_codes{e2m1, 4, kBenchSide / 2, {kBenchSide, kBenchSide, 1, 16}, {{}, F8_E4M3}};
  ScaledEncoding nvfp4 = nvfp4_codes;
  nvfp4.global_scales = {.table = {{.size = sizeof(float)}, F32}};
  const GptqEncoding gptq{.inputs = kBenchSide,
                          .outputs = kBenchSide,
                          .group_size = 128,
                          .scales = {{.size = kBenchWeights / 128 * 2}, BF16},
                          .zero_points = {.size = kBenchWeights / 128 / 2}};
  const AwqEncoding awq{
      .outputs = kBenchSide, .group_size = 128, .scales = gptq.scales, .zero_points = gptq.zero_points};
  const AffineEncoding mlx{.bits = 4, .group_size = 64, .scales = {{}, BF16}, .biases = {{}, BF16}};
  const CodeBookEncoding nf4{
      .levels = {.size = 16 * sizeof(float)},
      .block_size = 64,
      .scales = {{}, U8},
      .quantized_scales = {{.levels = {.size = 256 * sizeof(float)}, .scales = {{}, F32}, .block_size = 256}}};
  return {{"BF16", bf16, {weights}},
          {"BF16 transposed", bf16, {weights}, true},
          {"F16", PlainEncoding{F16}, {weights}},
          {"FP8", fp8, {fp8_codes, fp8_scales}},
          {"FP8 transposed", fp8, {fp8_codes, fp8_scales}, true},
          {"INT4", int4, {int4_codes, int4_scales}},
          {"INT4 to Q4_0", int4, {int4_codes, int4_scales}, false, true},
          {"GPTQ", gptq, {int4_codes, int4_scales, int4_codes}, true},
          {"AWQ", awq, {int4_codes, int4_scales, int4_codes}, true},
          {"MLX 4-bit", mlx, {int4_codes, int4_scales, int4_scales}},
          {"NF4", nf4, {int4_codes, int4_codes, biases, biases, fp8_scales}},
          {"MXFP4", mxfp4, {mxfp4_codes, mxfp4_scales}},
          {"MXFP4 to MXFP4", mxfp4, {mxfp4_codes, mxfp4_scales}, false, true},
          {"MXFP8", mxfp8, {fp8_codes, mxfp8_scales}},
          {"NVFP4", nvfp4, {mxfp4_codes, nvfp4_scales, fp8_scales}},
          {"NVFP4 to NVFP4", nvfp4_codes, {mxfp4_codes, nvfp4_scales}, false, true}};
}

KernelRate measure_decoder(const DecoderCase& decoder, const NoiseSource& noise, double seconds) {
  const auto source = std::make_shared<SourceTensor>(SourceTensor{.encoding = decoder.encoding});
  const SourceSpan span{0, kBenchWeights};
  std::vector<std::vector<std::byte>> buffers;
  std::vector<const std::byte*> bytes;
  uint64_t size = 0;
  for (const io::ByteRange& range : source_ranges(*source, span)) {
    noise.fill(decoder.contents[bytes.size()], size, buffers.emplace_back(range.size));
    bytes.push_back(buffers.back().data());
    size += range.size;
  }

  const View stored = View::of(source, {kBenchSide, kBenchSide});
  const View view = decoder.transposed ? stored.transpose(0, 1) : stored;
  const PieceReader reader(view.pieces().front(), span, bytes);
  const uint64_t strip = reader.strip_size(kBenchSide);
  const io::Arena arena(round_up(strip * sizeof(float), io::block_size()));  // aligned, as a real strip is
  std::byte* out = arena.memory().data();
  uint64_t first = 0;
  const double strips = calls_per_second(seconds, [&] {
    if (decoder.moved) {
      reader.move(first, strip, out);
    } else if (decoder.transposed && reader.gives_bf16()) {
      reader.read_bf16(first, strip, out);
    } else {
      reader.read(first, strip, reinterpret_cast<float*>(out));
    }
    first = (first + strip) % round_down(kBenchWeights, strip);
  });
  return {std::string(decoder.name), strips * static_cast<double>(strip), static_cast<double>(size) / kBenchWeights};
}

}  // namespace

std::vector<KernelRate> measure_decoders(double seconds, const pipeline::StreamOptions& options) {
  const NoiseSource noise;
  std::vector<KernelRate> rates;
  for (const DecoderCase& decoder : decoder_cases()) {
    options.throw_if_stopped();
    rates.push_back(measure_decoder(decoder, noise, seconds));
  }
  return rates;
}

std::vector<KernelRate> measure_quantizers(double seconds, const pipeline::StreamOptions& options) {
  constexpr size_t kRows = 8;
  std::vector<float> weights(kRows * kBenchSide);
  std::vector<std::byte> bytes(weights.size() * sizeof(float));
  NoiseSource().fill(Noise::weights, 1, bytes);
  simd::widen_bf16(bytes.data(), weights.size(), weights.data());

  std::vector<KernelRate> rates;
  for (const TypeLayout& layout : type_layouts()) {
    if (!quant::has_codec(layout.type)) continue;
    options.throw_if_stopped();
    const double strips = calls_per_second(
        seconds, [&] { quant::quantize(layout.type, {weights.data(), kRows, kBenchSide}, bytes.data()); });
    rates.push_back({std::string(layout.name), strips * static_cast<double>(weights.size()),
                     static_cast<double>(layout.block_bytes) / layout.block_weights});
  }
  return rates;
}

}  // namespace togguf::tools
