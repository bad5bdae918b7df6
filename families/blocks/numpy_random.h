#pragma once

#include <cstdint>

namespace togguf::families {

// The numbers of NumPy's default_rng(seed), for models that draw constants from it instead of storing them.
class NumpyRandom {
 public:
  explicit NumpyRandom(uint32_t seed);

  // As integers(0, bound), for a bound above 2^32. NumPy draws smaller ones in another way.
  uint64_t below(uint64_t bound);

 private:
  __extension__ using Wide = unsigned __int128;

  uint64_t next();

  Wide state_ = 0;
  Wide increment_ = 0;
};

}  // namespace togguf::families
