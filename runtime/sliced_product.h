#pragma once

#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <functional>
#include <vector>

#include "runtime/amx_product.h"

namespace togguf::runtime {

// Computes a graph's product one expert or one slice of rows at a time. So only that much of the tensor is
// in memory, and an expert gets ggml's matrix kernels, where its own operation takes a dot product for each result.
class SlicedProduct {
 public:
  // The tensor's bytes before `end` are done with, `bytes` of them since the last call.
  using Used = std::function<void(size_t end, size_t bytes)>;

  SlicedProduct(int threads, size_t slice_bytes);

  // Whether compute() can do this product, and should.
  bool takes(const ggml_tensor& product) const;
  // With `as_served`, experts round their inputs as they do in llama.cpp, which a BLAS does not.
  void compute(const ggml_tensor& product, bool as_served, const Used& used);

 private:
  // The rows that one matrix multiplies, and the rows of the result that they give.
  struct Route {
    std::vector<int32_t> inputs;
    std::vector<int32_t> outputs;
  };

  static std::vector<Route> routes_of(const ggml_tensor& product);
  int64_t slice_rows(int64_t row_floats) const;
  bool suits_amx(const ggml_tensor& weights) const;
  void compute_with_amx(const ggml_tensor& product, size_t matrix, const Route& route, const Used& used);
  void compute_with_ggml(const ggml_tensor& product, size_t matrix, const Route& route, bool as_served,
                         const Used& used);
  void on_every_thread(const std::function<void(size_t thread, size_t threads)>& work);
  // Moves the weights into a layout that a faster kernel takes, if there is one.
  bool tile_weights(ggml_tensor& product);
  void run(ggml_context* context, ggml_tensor* node, bool cpu_only);

  size_t slice_floats_;
  bool has_amx_ = has_amx();
  std::vector<ggml_backend_ptr> backends_;  // the CPU's is last
  std::vector<ggml_backend_buffer_ptr> tiled_buffers_;
  std::vector<float> gathered_;
  std::vector<float> results_;
};

}  // namespace togguf::runtime
