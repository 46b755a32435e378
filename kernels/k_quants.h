// Encodes floats as GGUF's K-quants. The bytes are the same on every CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace byheart {

struct KQuant {
  size_t block_bytes;  // of kSuper values
  void (*encode)(const float* values, size_t blocks, uint8_t* out);
};

// Q4_K, Q5_K or Q6_K. Throws std::invalid_argument for any other name.
KQuant k_quant(std::string_view name);

}  // namespace byheart
