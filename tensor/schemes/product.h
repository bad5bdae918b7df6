#pragma once

#include "tensor/view.h"

namespace togguf {

// The product of two whole, unquantized tensors of one shape. Like any view, it reads nothing until it is written.
View elementwise_product(const View& first, const View& second);

}  // namespace togguf
