#include "tests/support/weights.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "io/checkpoint/safetensors.h"
#include "io/checkpoint/safetensors_writer.h"

namespace togguf::test {
namespace {

uint16_t cut_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return 0x7E00;
  if (magnitude >= 0x1p16F) return sign | 0x7C00;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(magnitude * 0x1p24F);
  return sign | (((bits & 0x7FFFFFFF) >> 13) - ((127 - 15) << 10));
}

}  // namespace

Weight weight(std::string name, Shape shape, const std::vector<float>& values, io::Dtype dtype) {
  using enum io::Dtype;
  if (dtype == F32) return raw_weight(std::move(name), dtype, std::move(shape), values);
  if (dtype == F64)
    return raw_weight(std::move(name), dtype, std::move(shape), std::vector<double>(values.begin(), values.end()));
  if (dtype != F16 && dtype != BF16) throw std::logic_error("use raw_weight for " + name);
  std::vector<uint16_t> halves;
  halves.reserve(values.size());
  for (const float value : values)
    halves.push_back(dtype == F16 ? cut_to_f16(value) : std::bit_cast<uint32_t>(value) >> 16);
  return raw_weight(std::move(name), dtype, std::move(shape), halves);
}

std::string safetensors_bytes(const std::vector<Weight>& weights) {
  std::vector<io::SafetensorsEntry> entries;
  std::string data;
  for (const Weight& item : weights) {
    entries.push_back({item.name, item.dtype, item.shape});
    if (entries.back().bytes() != item.bytes.size())
      throw std::logic_error(item.name + " has the wrong number of values");
    data += item.bytes;
  }
  return io::encode_safetensors_header(entries) + data;
}

std::vector<io::StoredTensor> write_safetensors(const Path& file, const std::vector<Weight>& weights) {
  std::filesystem::create_directories(io::folder_of(file));
  io::File(file, O_WRONLY | O_CREAT | O_TRUNC).write_at(0, safetensors_bytes(weights));
  const std::vector<io::StoredTensor> stored = io::read_safetensors(file);
  std::vector<io::StoredTensor> ordered;
  ordered.reserve(weights.size());
  for (const Weight& item : weights) ordered.push_back(*std::ranges::find(stored, item.name, &io::StoredTensor::name));
  return ordered;
}

}  // namespace togguf::test
