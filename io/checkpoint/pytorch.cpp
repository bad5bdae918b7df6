#include "io/checkpoint/pytorch.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "io/checkpoint/pickle.h"
#include "io/checkpoint/zip.h"
#include "io/store/failed_download.h"

namespace togguf::io {
namespace {

using PickledKind = Pickled::Kind;

constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
// For the dtypes that came after typed storages.
constexpr std::string_view kRebuildUntyped = "torch._utils._rebuild_tensor_v3";
constexpr std::string_view kRebuildParameter = "torch._utils._rebuild_parameter";
constexpr std::string_view kRebuildParameterWithState = "torch._utils._rebuild_parameter_with_state";
// For a tensor that has attributes of its own.
constexpr std::string_view kRebuildFromType = "torch._tensor._rebuild_from_type_v2";

struct TorchType {
  std::string_view global;
  Dtype dtype;
};

constexpr auto kTorchTypes = std::to_array<TorchType>({
    {"torch.DoubleStorage", Dtype::F64},
    {"torch.FloatStorage", Dtype::F32},
    {"torch.HalfStorage", Dtype::F16},
    {"torch.BFloat16Storage", Dtype::BF16},
    {"torch.LongStorage", Dtype::I64},
    {"torch.IntStorage", Dtype::I32},
    {"torch.ShortStorage", Dtype::I16},
    {"torch.CharStorage", Dtype::I8},
    {"torch.ByteStorage", Dtype::U8},
    {"torch.BoolStorage", Dtype::BOOL},
    {"torch.storage.UntypedStorage", Dtype::U8},
    {"torch.float32", Dtype::F32},
    {"torch.float16", Dtype::F16},
    {"torch.bfloat16", Dtype::BF16},
    {"torch.float8_e4m3fn", Dtype::F8_E4M3},
    {"torch.float8_e5m2", Dtype::F8_E5M2},
    {"torch.float8_e8m0fnu", Dtype::F8_E8M0},
    {"torch.uint64", Dtype::U64},
    {"torch.uint32", Dtype::U32},
    {"torch.uint16", Dtype::U16},
});

std::vector<std::string_view> torch_globals() {
  std::vector<std::string_view> globals = {kRebuildTensor,
                                           kRebuildUntyped,
                                           kRebuildParameter,
                                           kRebuildParameterWithState,
                                           kRebuildFromType,
                                           "torch.Tensor",
                                           "torch.nn.parameter.Parameter",
                                           "torch.Size"};
  for (const TorchType& type : kTorchTypes) globals.push_back(type.global);
  return globals;
}

// Reads one value of a state dict.
class TorchTensorReader {
 public:
  TorchTensorReader(std::string_view name, const std::map<std::string, ByteRange>& storages, const Path& path)
      : name_(name), storages_(storages), path_(path) {}

  StoredTensor read(const Pickled& value) const {
    const Pickled* call = &of_kind(value, PickledKind::call);
    if (call->text == kRebuildParameter || call->text == kRebuildParameterWithState) {
      call = &item(*call->items[0], 0, PickledKind::call);
    }
    const Pickled& arguments = *call->items[0];
    if (call->text != kRebuildFromType) return rebuild(call->text, arguments);
    return rebuild(item(arguments, 0, PickledKind::global).text, item(arguments, 2, PickledKind::sequence));
  }

 private:
  InputError malformed() const { return {path_, "{} is not a tensor as torch.save describes one", name_}; }

  const Pickled& of_kind(const Pickled& object, PickledKind kind) const {
    if (object.kind != kind) throw malformed();
    return object;  // NOLINT(bugprone-return-const-ref-from-parameter): the unpickler owns it
  }

  const Pickled& item(const Pickled& container, size_t index, PickledKind kind) const {
    if (index >= container.items.size()) throw malformed();
    return of_kind(*container.items[index], kind);
  }

  uint64_t count_at(const Pickled& tuple, size_t index) const {
    const int64_t count = item(tuple, index, PickledKind::integer).integer;
    if (count < 0) throw malformed();
    return count;
  }

  std::vector<uint64_t> axes_at(const Pickled& tuple, size_t index) const {
    const Pickled& axes = item(tuple, index, PickledKind::sequence);
    if (axes.items.size() > kMaxTensorAxes)
      throw InputError(path_, "{} has more axes than the limit of {}", name_, kMaxTensorAxes);
    std::vector<uint64_t> counts(axes.items.size());
    for (size_t axis = 0; axis < counts.size(); ++axis) counts[axis] = count_at(axes, axis);
    return counts;
  }

  Dtype dtype_at(const Pickled& tuple, size_t index) const {
    const auto* type = std::ranges::find(kTorchTypes, item(tuple, index, PickledKind::global).text, &TorchType::global);
    if (type == kTorchTypes.end()) throw malformed();
    return type->dtype;
  }

  // `id` is ("storage", type, key, device, elements).
  const ByteRange& storage_of(const Pickled& id) const {
    const std::string_view key = item(id, 2, PickledKind::text).text.substr(0, 100);
    const auto found = storages_.find(std::string(key));
    if (found == storages_.end())
      throw InputError(path_, "{} needs the storage {}, which the archive lacks", name_, key);
    if (found->second.size / size_of(dtype_at(id, 1)) != count_at(id, 4)) {
      throw InputError(path_, "the storage of {} should hold {} elements, but has {} bytes", name_, count_at(id, 4),
                       found->second.size);
    }
    return found->second;
  }

  // `arguments` are (storage, offset, shape, strides, requires_grad, hooks), a dtype if untyped, and perhaps flags.
  StoredTensor rebuild(std::string_view function, const Pickled& arguments) const {
    const bool untyped = function == kRebuildUntyped;
    if (!untyped && function != kRebuildTensor) throw malformed();
    const size_t flags = untyped ? 7 : 6;
    if (arguments.items.size() > flags && !arguments.items[flags]->items.empty()) {
      throw InputError(path_, "{} is a lazily negated or conjugated view; clone it and save it again", name_);
    }
    const Pickled& id = item(item(arguments, 0, PickledKind::persistent_id), 0, PickledKind::sequence);
    StoredTensor tensor{std::string(name_), untyped ? dtype_at(arguments, 6) : dtype_at(id, 1), axes_at(arguments, 2),
                        axes_at(arguments, 3)};
    if (tensor.strides.size() != tensor.shape.size() || !checked_element_count(tensor.shape)) throw malformed();
    place(tensor, storage_of(id), count_at(arguments, 1));
    return tensor;
  }

  void place(StoredTensor& tensor, const ByteRange& storage, uint64_t offset) const {
    if (element_count(tensor.shape) == 0) {
      tensor.strides.clear();
      tensor.bytes = storage.part(0, 0);
      return;
    }
    __uint128_t span = 1;
    uint64_t dense_stride = 1;
    bool row_major = true;
    for (size_t axis = tensor.shape.size(); axis-- > 0; dense_stride *= tensor.shape[axis]) {
      // PyTorch leaves the stride of a single element arbitrary.
      if (tensor.shape[axis] == 1) tensor.strides[axis] = dense_stride;
      row_major &= tensor.strides[axis] == dense_stride;
      span += __uint128_t{tensor.shape[axis] - 1} * tensor.strides[axis];
    }
    const uint64_t element_bytes = size_of(tensor.dtype);
    if (offset + span > storage.size / element_bytes) {
      throw InputError(path_, "{}, of shape {} and strides {} at {}, does not fit its storage of {} bytes", name_,
                       to_string(tensor.shape), to_string(tensor.strides), offset, storage.size);
    }
    if (row_major) tensor.strides.clear();
    tensor.bytes = storage.part(offset * element_bytes, static_cast<uint64_t>(span) * element_bytes);
  }

  std::string_view name_;
  const std::map<std::string, ByteRange>& storages_;
  const Path& path_;
};

// Trainers wrap the state dict in another, beside the optimizer's state.
const Pickled& unwrap_state_dict(const Pickled& root) {
  constexpr std::string_view kWrappers[] = {"state_dict", "model_state_dict", "model", "module"};
  for (size_t i = 0; i < root.items.size(); i += 2) {
    const std::string_view key = root.items[i]->text;
    const Pickled& value = *root.items[i + 1];
    if (value.kind == PickledKind::dict && std::ranges::count(kWrappers, key) > 0) return value;
  }
  return root;  // NOLINT(bugprone-return-const-ref-from-parameter): the unpickler owns it
}

void require_zip_format(const File& file) {
  const std::string start = file.read_at(0, std::min<uint64_t>(file.size(), 2));
  if (start == "PK") return;
  refuse_failed_download(file);
  if (!start.starts_with('\x80')) throw InputError(file.path(), "is not a PyTorch file: it is no zip archive");
  throw InputError(file.path(),
                   "has the format of PyTorch before 1.6; download the model's safetensors, or save it again with "
                   "torch.save(torch.load(FILE, weights_only=True), FILE)");
}

}  // namespace

std::vector<StoredTensor> read_state_dict(std::string_view pickle, const std::map<std::string, ByteRange>& storages,
                                          const Path& path) {
  const Pickle objects(pickle, torch_globals(), path);
  if (objects.root().kind != PickledKind::dict) throw InputError(path, "holds something other than a state dict");
  const Pickled& state = unwrap_state_dict(objects.root());
  std::vector<StoredTensor> tensors;
  uint64_t name_bytes = 0;
  for (size_t i = 0; i < state.items.size(); i += 2) {
    const Pickled& key = *state.items[i];
    const Pickled& value = *state.items[i + 1];
    // Such as a step count, or a module's empty extra state.
    if (value.items.empty()) continue;
    // Only a name that the pickle recalls many times can outgrow it.
    name_bytes += key.text.size();
    if (key.kind != PickledKind::text || key.text.size() > kMaxTensorNameBytes || name_bytes > pickle.size()) {
      throw InputError(path, "the state dict's keys should be distinct names of at most {} bytes", kMaxTensorNameBytes);
    }
    tensors.push_back(TorchTensorReader(key.text, storages, path).read(value));
  }
  return tensors;
}

std::vector<StoredTensor> read_pytorch(const Path& path) {
  const File file = File::open_to_read(path);
  require_zip_format(file);
  // Every member lies in one folder, named after the file when it was saved.
  std::map<std::string, ByteRange> storages;
  ByteRange pickle;
  for (const auto& [full_name, bytes] : read_zip(file)) {
    const std::string name = full_name.substr(full_name.find('/') + 1);
    if (name == "data.pkl") {
      if (pickle.file) throw InputError(path, "holds more than one data.pkl");
      pickle = bytes;
    }
    if (name.starts_with("data/")) storages.emplace(name.substr(5), bytes);
    if (name == "byteorder" && file.read_at(bytes.offset, std::min<uint64_t>(bytes.size, 6)) != "little") {
      throw InputError(path, "was saved on a big-endian machine; load and save it on this one");
    }
  }
  if (!pickle.file) throw InputError(path, "is a zip archive without data.pkl, so torch.save did not write it");
  if (pickle.size > kMaxPickleBytes) {
    throw InputError(path, "data.pkl has {}; the limit is {}", format_bytes(pickle.size),
                     format_bytes(kMaxPickleBytes));
  }
  return read_state_dict(file.read_at(pickle.offset, pickle.size), storages, path);
}

}  // namespace togguf::io
