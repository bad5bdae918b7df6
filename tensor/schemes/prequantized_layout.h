#pragma once

#include <initializer_list>

#include "tensor/schemes/quantization_scheme.h"
#include "tensor/schemes/unused_tensors.h"
#include "tensor/source_tensor.h"
#include "tensor/view.h"

// Holds the stored parts of a quantized weight against what its scheme implies. Each refusal names the part.
namespace togguf {

InputError stored_error(const io::StoredTensor& tensor, std::string_view problem);

// The bytes of `tensor`, as weights of that name, encoding and shape.
View stored_view(std::string_view name, const io::StoredTensor& tensor, Encoding encoding, Shape shape);

// Refuses `weights` if the tensor of that name is missing.
const io::StoredTensor& take_companion(const io::StoredTensor& weights, std::string_view name, UnusedTensors& unused);

// Also refuses a tensor that is empty or not contiguous.
void require_stored_as(const io::StoredTensor& tensor, std::initializer_list<io::Dtype> dtypes);
void require_stored_shape(const io::StoredTensor& tensor, const Shape& shape);
void require_stored_rank(const io::StoredTensor& tensor, size_t least, size_t most);

Table scale_table(const io::StoredTensor& scales);

// The same for 8-bit and 4-bit floats, whose E8M0 scales are often saved as plain bytes.
Table float_code_scale_table(const io::StoredTensor& scales);

// Refuses anything but one float for all of `weights`, or one for each of its matrices.
Table matrix_scale_table(const io::StoredTensor& scales, const io::StoredTensor& weights);

// MXFP4 or NVFP4, as the dtype of the scales tells, from bytes of two codes. Without its global scales.
ScaledEncoding fp4_encoding(const io::StoredTensor& bytes, const io::StoredTensor& scales);

// Which of the one-byte weights of `shape` share each scale; nothing if the scheme has no scales of that shape.
std::optional<BlockGrid> scale_grid(const QuantizationScheme& scheme, const Shape& shape, const Shape& scales);

}  // namespace togguf
