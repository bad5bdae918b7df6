#include "runtime/graph_watcher.h"

#include <utility>

namespace togguf::runtime {
namespace {

// A copy on another device is called "CUDA0#blk.0.attn_q.weight#0".
std::string name_of_weights(const ggml_tensor& product) {
  const std::string name = product.src[0]->name;
  const size_t start = name.find('#') + 1;
  return name.substr(start, name.find('#', start) - start);
}

bool multiplies_weights(const ggml_tensor& node) {
  if (node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) return false;
  return name_of_weights(node).find(".weight") != std::string::npos && node.src[1]->type == GGML_TYPE_F32;
}

bool gives_logits(const std::string& name) {
  return name == "output.weight" || name == "token_embd.weight" || name.find(".shared_head_head.") != std::string::npos;
}

bool is_on_host(const ggml_tensor& tensor) {
  return tensor.buffer != nullptr && ggml_backend_buffer_is_host(tensor.buffer);
}

// The tensor's rows in order and without gaps, wherever it lies.
void copy_rows(const ggml_tensor& tensor, void* out) {
  if (ggml_is_contiguous(&tensor)) return ggml_backend_tensor_get(&tensor, out, 0, ggml_nbytes(&tensor));
  std::vector<char> fetched(is_on_host(tensor) ? 0 : ggml_nbytes(&tensor));
  if (!fetched.empty()) ggml_backend_tensor_get(&tensor, fetched.data(), 0, fetched.size());
  const char* data = fetched.empty() ? static_cast<const char*>(tensor.data) : fetched.data();
  const size_t row_bytes = ggml_row_size(tensor.type, tensor.ne[0]);
  for (int64_t row = 0; row < ggml_nrows(&tensor); ++row) {
    const int64_t plane = row / tensor.ne[1];
    const size_t offset =
        row % tensor.ne[1] * tensor.nb[1] + plane % tensor.ne[2] * tensor.nb[2] + plane / tensor.ne[2] * tensor.nb[3];
    std::memcpy(static_cast<char*>(out) + row * row_bytes, data + offset, row_bytes);
  }
}

Input input_of(const ggml_tensor& product) {
  const ggml_tensor& rows = *product.src[1];
  const int64_t uses = product.op == GGML_OP_MUL_MAT_ID ? product.src[2]->ne[0] / rows.ne[1] : 1;
  return {static_cast<uint64_t>(ggml_nrows(&rows)), static_cast<uint64_t>(rows.ne[0]), static_cast<uint64_t>(uses)};
}

}  // namespace

GraphWatcher::GraphWatcher(const Channel& channel, SharedMemory& memory, const Load& load)
    : channel_(channel),
      memory_(memory),
      pager_(load.slice_bytes, load.read_ahead_bytes),
      sliced_(static_cast<int>(load.threads), load.slice_bytes) {}

bool GraphWatcher::callback(ggml_tensor* node, bool is_asking, void* watcher) {
  auto& self = *static_cast<GraphWatcher*>(watcher);
  if (self.failure_) return is_asking;  // which ends the graph after one more node
  try {
    if (is_asking) return self.before(*node);
    self.after(*node);
    return true;
  } catch (...) {
    self.failure_ = std::current_exception();
    return is_asking;
  }
}

void GraphWatcher::rethrow() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void GraphWatcher::rehearse(int64_t tokens, bool wants_logits) {
  rehearsed_tokens_ = tokens;
  wants_logits_ = wants_logits;
}

uint64_t GraphWatcher::buffer_bytes() const {
  uint64_t bytes = 0;
  for (const auto& buffer : buffers_) bytes += buffer.second;
  return bytes;
}

void GraphWatcher::watch(std::set<std::string> names) {
  rehearsed_tokens_ = 0;
  watched_ = std::move(names);
  pager_.start();
}

void GraphWatcher::set_predicting(bool predicting) {
  predicting_ = predicting;
  inputs_.clear();  // another graph may have its nodes at the same addresses
}

void GraphWatcher::note_buffers(const ggml_tensor& node) {
  const auto note = [&](const ggml_tensor* tensor) {
    if (tensor == nullptr || !is_on_host(*tensor)) return;
    if (ggml_backend_buffer_get_usage(tensor->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS) return;
    buffers_[tensor->buffer] = ggml_backend_buffer_get_size(tensor->buffer);
  };
  note(&node);
  for (const ggml_tensor* source : node.src) note(source);
}

// A node that is computed here, or not at all, has no operation while the backend sees it.
bool GraphWatcher::before(ggml_tensor& node) {
  if (rehearsed_tokens_ > 0) note_buffers(node);
  if (!multiplies_weights(node)) return false;
  const bool is_unwanted = rehearsed_tokens_ > 0 || (!wants_logits_ && gives_logits(name_of_weights(node)));
  work_ = is_unwanted && is_on_host(node) ? Work::skip : sliced_.takes(node) ? Work::slice : Work::as_it_is;
  operation_ = node.op;
  if (work_ != Work::as_it_is) node.op = GGML_OP_NONE;
  return true;
}

void GraphWatcher::after(ggml_tensor& node) {
  node.op = operation_;
  const std::string name = name_of_weights(node);
  const size_t bytes = ggml_nbytes(node.src[0]);
  const bool is_own = !predicting_ || !main_tensors_.contains(name);
  if (rehearsed_tokens_ > 0) {
    if (work_ == Work::skip) std::memset(node.data, 0, ggml_nbytes(&node));
    if (wants_logits_ || !gives_logits(name)) pager_.expect(name, node.src[0]->data, bytes);
    if (!predicting_) main_tensors_.insert(name);
    if (is_own) describe(node, name);
    return;
  }
  if (work_ == Work::slice) {
    sliced_.compute(node, wants_logits_, [&](size_t end, size_t size) { pager_.used(name, end, size); });
  }
  if (work_ == Work::as_it_is) pager_.used(name, bytes, bytes);
  if (is_own && watched_.contains(name) && ggml_nelements(node.src[1]) > 0) send_input(node, name);
  channel_.send(Kind::progress, Progress{pager_.share_done()});
}

void GraphWatcher::describe(const ggml_tensor& product, const std::string& name) {
  const ggml_tensor& weights = *product.src[0];
  const int64_t matrices = weights.ne[2] * weights.ne[3];
  const bool routed = product.op == GGML_OP_MUL_MAT_ID;
  const auto key = std::make_tuple(product.src[1], routed ? product.src[2] : nullptr, matrices);
  const Input input = input_of(product);
  const Product facts = {input.columns,
                         static_cast<uint64_t>(matrices),
                         routed,
                         input.rows * input.uses / rehearsed_tokens_,
                         input.rows / rehearsed_tokens_,
                         inputs_.emplace(key, ++input_count_).first->second};
  channel_.send(Kind::product, facts, name);
}

void GraphWatcher::send_input(const ggml_tensor& product, const std::string& name) {
  const Input input = input_of(product);
  float* rows = memory_.with_size(input.rows * (input.columns + input.uses) * sizeof(float));
  auto* matrices = reinterpret_cast<int32_t*>(rows + input.rows * input.columns);
  const ggml_tensor& weights = *product.src[0];
  const ggml_tensor& inputs = *product.src[1];
  copy_rows(inputs, rows);
  if (product.op == GGML_OP_MUL_MAT_ID) {
    copy_rows(*product.src[2], matrices);
  } else {
    // Where the input has more planes than the weights, neighbouring planes share a matrix.
    for (int64_t row = 0; row < ggml_nrows(&inputs); ++row) {
      const int64_t plane = row / inputs.ne[1];
      const int64_t inner = plane % inputs.ne[2] * weights.ne[2] / inputs.ne[2];
      const int64_t outer = plane / inputs.ne[2] * weights.ne[3] / inputs.ne[3];
      matrices[row] = static_cast<int32_t>(outer * weights.ne[2] + inner);
    }
  }
  channel_.send(Kind::input, input, name);
  channel_.receive();
}

}  // namespace togguf::runtime
