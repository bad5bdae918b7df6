#include "runtime/sliced_product.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <utility>

#include "runtime/mapped_weights.h"

namespace togguf::runtime {
namespace {

bool is_plain_on_host(const ggml_tensor& tensor) {
  return tensor.type == GGML_TYPE_F32 && ggml_is_contiguous(&tensor) && tensor.buffer != nullptr &&
         ggml_backend_buffer_is_host(tensor.buffer);
}

ggml_tensor* matrix_at(ggml_context* context, const void* data, ggml_type type, int64_t columns, int64_t rows) {
  ggml_tensor* tensor = ggml_new_tensor_2d(context, type, columns, rows);
  tensor->data = const_cast<void*>(data);
  return tensor;
}

ggml_tensor* indices_at(ggml_context* context, const std::vector<int32_t>& indices) {
  return matrix_at(context, indices.data(), GGML_TYPE_I32, static_cast<int64_t>(indices.size()), 1);
}

float* with_room(std::vector<float>& buffer, size_t size) {
  if (buffer.size() < size) {
    buffer = std::vector<float>();  // so that the two are never held at once
    buffer.resize(size);
  }
  return buffer.data();
}

ggml_context_ptr small_context() {
  constexpr size_t kBytes = 32 << 10;
  return ggml_context_ptr(ggml_init({kBytes, nullptr, /*no_alloc=*/true}));
}

}  // namespace

// A BLAS widens a slice to floats, so that is the size that counts.
SlicedProduct::SlicedProduct(int threads, size_t slice_bytes) : slice_floats_(slice_bytes / sizeof(float)) {
  for (const auto type : {GGML_BACKEND_DEVICE_TYPE_ACCEL, GGML_BACKEND_DEVICE_TYPE_CPU}) {
    ggml_backend_dev_t device = ggml_backend_dev_by_type(type);
    if (device == nullptr || !ggml_backend_buft_is_host(ggml_backend_dev_buffer_type(device))) continue;
    backends_.emplace_back(ggml_backend_dev_init(device, nullptr));
    void* setter =
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_set_n_threads");
    if (setter != nullptr) reinterpret_cast<ggml_backend_set_n_threads_t>(setter)(backends_.back().get(), threads);
  }
  ggml_backend_dev_t cpu = ggml_backend_get_device(backends_.back().get());
  void* lister =
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), "ggml_backend_dev_get_extra_bufts");
  auto* type = lister != nullptr ? reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(lister)(cpu) : nullptr;
  for (; type != nullptr && *type != nullptr; ++type) {
    // GCC 12 drops the stores to ggml's AMX configuration, and those kernels then die of an illegal instruction.
    if (std::strcmp(ggml_backend_buft_name(*type), "AMX") == 0) continue;
    // Untouched pages cost nothing, and a slice of 8-bit weights needs just over a quarter.
    tiled_buffers_.emplace_back(ggml_backend_buft_alloc_buffer(*type, slice_bytes));
    if (!tiled_buffers_.back()) tiled_buffers_.pop_back();
  }
}

bool SlicedProduct::takes(const ggml_tensor& product) const {
  const ggml_tensor& weights = *product.src[0];
  const bool routed = product.op == GGML_OP_MUL_MAT_ID;
  const bool has_other_operands = product.src[routed ? 3 : 2] != nullptr;
  if (has_other_operands || !is_mapped_weight(weights.data) || !ggml_is_contiguous(&weights)) return false;
  if (!is_plain_on_host(product) || !is_plain_on_host(*product.src[1])) return false;
  const bool is_faster = suits_amx(weights) || (ggml_is_quantized(weights.type) && !tiled_buffers_.empty());
  return routed ||
         (ggml_is_matrix(&weights) && (is_faster || static_cast<size_t>(ggml_nelements(&weights)) > slice_floats_));
}

// llama.cpp does the same to a whole model as it loads it, and then holds that copy.
bool SlicedProduct::tile_weights(ggml_tensor& product) {
  constexpr int64_t kFewestTokens = 16;  // for which the copy pays
  ggml_tensor& weights = *product.src[0];
  if (!ggml_is_quantized(weights.type) || product.ne[1] < kFewestTokens) return false;
  for (const ggml_backend_buffer_ptr& buffer : tiled_buffers_) {
    weights.buffer = buffer.get();
    const bool is_usable =
        ggml_backend_supports_op(backends_.back().get(), &product) &&
        ggml_backend_buffer_get_alloc_size(buffer.get(), &weights) <= ggml_backend_buffer_get_size(buffer.get());
    weights.buffer = nullptr;
    if (!is_usable) continue;
    const void* plain = std::exchange(weights.data, nullptr);
    if (ggml_backend_tensor_alloc(buffer.get(), &weights, ggml_backend_buffer_get_base(buffer.get())) !=
        GGML_STATUS_SUCCESS) {
      throw std::runtime_error("a product failed");
    }
    ggml_backend_tensor_set(&weights, plain, 0, ggml_nbytes(&weights));
    return true;
  }
  return false;
}

std::vector<SlicedProduct::Route> SlicedProduct::routes_of(const ggml_tensor& product) {
  std::vector<Route> routes(product.src[0]->ne[2]);
  const ggml_tensor* ids = product.src[2];
  for (int64_t row = 0; row < ggml_nrows(&product); ++row) {
    int32_t matrix = 0;
    int64_t input = row;
    if (ids != nullptr) {
      const int64_t token = row / ids->ne[0];
      const int64_t choice = row % ids->ne[0];
      std::memcpy(&matrix, static_cast<const char*>(ids->data) + token * ids->nb[1] + choice * ids->nb[0],
                  sizeof matrix);
      input = token * product.src[1]->ne[1] + choice % product.src[1]->ne[1];
    }
    routes.at(matrix).inputs.push_back(static_cast<int32_t>(input));
    routes.at(matrix).outputs.push_back(static_cast<int32_t>(row));
  }
  return routes;
}

void SlicedProduct::run(ggml_context* context, ggml_tensor* node, bool cpu_only) {
  ggml_cgraph* graph = ggml_new_graph_custom(context, 8, /*grads=*/false);
  ggml_build_forward_expand(graph, node);
  ggml_backend* backend = backends_.front().get();
  if (cpu_only || !ggml_backend_supports_op(backend, node)) backend = backends_.back().get();
  if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) throw std::runtime_error("a product failed");
}

void SlicedProduct::on_every_thread(const std::function<void(size_t thread, size_t threads)>& work) {
  const ggml_context_ptr owner = small_context();
  float unused = 0;
  const auto call = [](ggml_tensor* /*out*/, const ggml_tensor* /*in*/, int thread, int threads, void* function) {
    (*static_cast<decltype(&work)>(function))(thread, threads);
  };
  ggml_tensor* operand = matrix_at(owner.get(), &unused, GGML_TYPE_F32, 1, 1);
  run(owner.get(),
      ggml_map_custom1_inplace(owner.get(), operand, call, GGML_N_TASKS_MAX,
                               const_cast<void*>(static_cast<const void*>(&work))),
      /*cpu_only=*/true);
}

bool SlicedProduct::suits_amx(const ggml_tensor& weights) const {
  return has_amx_ && weights.type == GGML_TYPE_BF16 && weights.ne[0] % kAmxUnit == 0 &&
         static_cast<size_t>(weights.ne[1]) >= kAmxUnit;
}

int64_t SlicedProduct::slice_rows(int64_t row_floats) const {
  constexpr int64_t kRowUnit = 64;  // matrix kernels want whole tiles
  return std::max<int64_t>(1, slice_floats_ / row_floats / kRowUnit) * kRowUnit;
}

void SlicedProduct::compute(const ggml_tensor& product, bool as_served, const Used& used) {
  const std::vector<Route> routes = routes_of(product);
  for (size_t matrix = 0; matrix < routes.size(); ++matrix) {
    if (routes[matrix].inputs.empty()) continue;
    if (suits_amx(*product.src[0])) {
      compute_with_amx(product, matrix, routes[matrix], used);
    } else {
      compute_with_ggml(product, matrix, routes[matrix], as_served, used);
    }
  }
}

void SlicedProduct::compute_with_amx(const ggml_tensor& product, size_t matrix, const Route& route, const Used& used) {
  constexpr size_t kAlignment = 64;
  const ggml_tensor& weights = *product.src[0];
  const size_t columns = weights.ne[0];
  const size_t rows = weights.ne[1];
  const size_t words = AmxProduct::packed_size(columns, route.inputs.size());
  size_t room = (words + kAlignment) * sizeof(float);
  void* packed = with_room(gathered_, words + kAlignment);
  const AmxProduct amx = {columns,
                          static_cast<const float*>(product.src[1]->data),
                          route.inputs,
                          static_cast<const uint16_t*>(weights.data) + matrix * rows * columns,
                          static_cast<float*>(product.data),
                          rows,
                          route.outputs,
                          static_cast<uint32_t*>(std::align(kAlignment, words * sizeof(float), packed, room))};
  on_every_thread([&](size_t thread, size_t threads) { amx.pack_inputs(thread, threads); });
  for (size_t first = 0, end = 0; first < rows; first = end) {
    end = std::min<size_t>(first + slice_rows(weights.ne[0]), rows);
    on_every_thread([&](size_t thread, size_t threads) { amx.multiply(first, end, thread, threads); });
    used(matrix * weights.nb[2] + end * weights.nb[1], (end - first) * weights.nb[1]);
  }
}

void SlicedProduct::compute_with_ggml(const ggml_tensor& product, size_t matrix, const Route& route, bool as_served,
                                      const Used& used) {
  const ggml_tensor& weights = *product.src[0];
  const bool routed = product.src[2] != nullptr;
  const int64_t columns = weights.ne[0];
  const auto tokens = static_cast<int64_t>(route.inputs.size());
  const void* inputs = product.src[1]->data;
  if (routed) {
    const ggml_context_ptr owner = small_context();
    ggml_tensor* all = matrix_at(owner.get(), inputs, GGML_TYPE_F32, columns, ggml_nrows(product.src[1]));
    ggml_tensor* chosen = ggml_get_rows(owner.get(), all, indices_at(owner.get(), route.inputs));
    inputs = chosen->data = with_room(gathered_, tokens * columns);
    run(owner.get(), chosen, /*cpu_only=*/true);
  }
  const int64_t step = slice_rows(std::max(columns, tokens));
  for (int64_t first = 0; first < weights.ne[1]; first += step) {
    const int64_t rows = std::min(step, weights.ne[1] - first);
    const size_t offset = matrix * weights.nb[2] + first * weights.nb[1];
    const ggml_context_ptr owner = small_context();
    ggml_context* context = owner.get();
    ggml_tensor* slice =
        matrix_at(context, static_cast<const char*>(weights.data) + offset, weights.type, columns, rows);
    ggml_tensor* result = ggml_mul_mat(context, slice, matrix_at(context, inputs, GGML_TYPE_F32, columns, tokens));
    result->data = with_room(results_, rows * tokens);
    run(context, result, /*cpu_only=*/tile_weights(*result) || (as_served && routed));

    ggml_tensor* target =
        matrix_at(context, static_cast<float*>(product.data) + first, GGML_TYPE_F32, rows, ggml_nrows(&product));
    target->nb[1] = product.nb[1];
    target->nb[2] = target->nb[3] = ggml_nbytes(&product);
    ggml_tensor* computed = matrix_at(context, result->data, GGML_TYPE_F32, rows, tokens);
    run(context, ggml_set_rows(context, target, computed, indices_at(context, route.outputs)), /*cpu_only=*/true);
    used(offset + rows * weights.nb[1], rows * weights.nb[1]);
  }
}

}  // namespace togguf::runtime
