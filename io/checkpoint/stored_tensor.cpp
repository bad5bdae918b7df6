#include "io/checkpoint/stored_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace togguf::io {
namespace {

template <typename T>
T stored_bits(const char* bytes) {
  T bits;
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

template <typename T>
double stored_number(const char* bytes) {
  return static_cast<double>(stored_bits<T>(bytes));
}

double stored_bf16(const char* bytes) { return std::bit_cast<float>(uint32_t{stored_bits<uint16_t>(bytes)} << 16); }

double stored_f16(const char* bytes) {
  const auto bits = stored_bits<uint16_t>(bytes);
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

struct DtypeFormat {
  std::string_view name;
  uint32_t size;
  double (*load)(const char*);
};

// In Dtype's order.
constexpr auto kDtypeFormats = std::to_array<DtypeFormat>({
    {"F64", 8, stored_number<double>},
    {"F32", 4, stored_number<float>},
    {"F16", 2, stored_f16},
    {"BF16", 2, stored_bf16},
    {"F8_E4M3", 1, nullptr},
    {"F8_E5M2", 1, nullptr},
    {"F8_E8M0", 1, nullptr},
    {"I64", 8, stored_number<int64_t>},
    {"I32", 4, stored_number<int32_t>},
    {"I16", 2, stored_number<int16_t>},
    {"I8", 1, stored_number<int8_t>},
    {"U64", 8, stored_number<uint64_t>},
    {"U32", 4, stored_number<uint32_t>},
    {"U16", 2, stored_number<uint16_t>},
    {"U8", 1, stored_number<uint8_t>},
    {"BOOL", 1, stored_number<uint8_t>},
});

const DtypeFormat& format_of(Dtype dtype) { return kDtypeFormats.at(static_cast<size_t>(dtype)); }

// Where the `index`th element in row-major order lies, in elements.
uint64_t stored_position(const StoredTensor& tensor, uint64_t index) {
  if (tensor.strides.empty()) return index;
  uint64_t position = 0;
  for (size_t axis = tensor.shape.size(); axis-- > 0; index /= tensor.shape[axis]) {
    position += index % tensor.shape[axis] * tensor.strides[axis];
  }
  return position;
}

}  // namespace

uint32_t size_of(Dtype dtype) { return format_of(dtype).size; }
std::string_view name_of(Dtype dtype) { return format_of(dtype).name; }

std::optional<Dtype> dtype_from_name(std::string_view name) {
  const auto* found = std::ranges::find(kDtypeFormats, name, &DtypeFormat::name);
  if (found == kDtypeFormats.end()) return std::nullopt;
  return static_cast<Dtype>(found - kDtypeFormats.begin());
}

std::optional<uint64_t> checked_element_count(const Shape& shape) {
  uint64_t room = uint64_t{1} << 56;
  for (const uint64_t size : shape) room /= std::max<uint64_t>(size, 1);
  return room == 0 ? std::nullopt : std::optional(element_count(shape));
}

std::vector<double> read_numbers(const StoredTensor& tensor) {
  constexpr uint64_t kMaxElements = uint64_t{1} << 24;
  const Path& path = tensor.bytes.file->path;
  const DtypeFormat& format = format_of(tensor.dtype);
  const uint64_t count = element_count(tensor.shape);
  if (format.load == nullptr)
    throw InputError(path, "{} is {}, but should hold plain numbers", tensor.name, format.name);
  if (std::max(count, tensor.bytes.size / format.size) > kMaxElements) {
    throw InputError(path, "{} has shape {}, but should be a small tensor", tensor.name, to_string(tensor.shape));
  }
  const std::string bytes = File::open_to_read(path).read_at(tensor.bytes.offset, tensor.bytes.size);
  std::vector<double> numbers(count);
  for (uint64_t i = 0; i < count; ++i) numbers[i] = format.load(&bytes[stored_position(tensor, i) * format.size]);
  return numbers;
}

}  // namespace togguf::io
