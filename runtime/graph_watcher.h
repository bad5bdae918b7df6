#pragma once

#include <exception>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "runtime/mapped_weights.h"
#include "runtime/protocol.h"
#include "runtime/sliced_product.h"

namespace togguf::runtime {

// Stops llama.cpp's graph at each multiplication by weights: to describe it, to send its input, and to page the model.
class GraphWatcher {
 public:
  GraphWatcher(const Channel& channel, SharedMemory& memory, const Load& load);

  // For llama_context_params::cb_eval, with a GraphWatcher as its data.
  static bool callback(ggml_tensor* node, bool is_asking, void* watcher);
  // An exception cannot pass through ggml, so it waits here.
  void rethrow();

  // The graphs that follow have this many tokens, and read no weights. Each product is described.
  void rehearse(int64_t tokens, bool wants_logits);
  // Of the host's buffers that those graphs used, without the weights.
  uint64_t buffer_bytes() const;
  // The graphs that follow are real, and the inputs of these tensors are sent.
  void watch(std::set<std::string> names);
  // The prediction layers borrow some of the model's tensors, and those inputs are left out.
  void set_predicting(bool predicting);

 private:
  enum class Work { as_it_is, skip, slice };

  bool before(ggml_tensor& node);
  void after(ggml_tensor& node);
  void note_buffers(const ggml_tensor& node);
  void describe(const ggml_tensor& product, const std::string& name);
  void send_input(const ggml_tensor& product, const std::string& name);

  const Channel& channel_;
  SharedMemory& memory_;
  WeightPager pager_;
  SlicedProduct sliced_;
  std::exception_ptr failure_;

  bool wants_logits_ = false;
  bool predicting_ = false;
  int64_t rehearsed_tokens_ = 0;  // 0 unless rehearsing
  std::map<ggml_backend_buffer_t, size_t> buffers_;
  std::map<std::tuple<const void*, const void*, int64_t>, uint64_t> inputs_;
  uint64_t input_count_ = 0;
  std::set<std::string> main_tensors_;
  std::set<std::string> watched_;

  // Of the node between before() and after().
  Work work_ = Work::as_it_is;
  ggml_op operation_ = GGML_OP_NONE;
};

}  // namespace togguf::runtime
