// Which kernels this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "kernels.h"

namespace byheart {

// Fastest first; "portable" is always last.
std::vector<std::string> instruction_sets();
const Kernels& kernels_for(const std::string& instruction_set);

inline Kernels with_variant(Kernels kernels, const Variant& variant) {
  for (int format = 0; format < kFormatCount; ++format) {
    if (variant.multiply[format])
      kernels.multiply[format] = variant.multiply[format];
    if (variant.multiply_streams[format])
      kernels.multiply_streams[format] = variant.multiply_streams[format];
  }
  kernels.make_products = variant.make_products;
  return kernels;
}

}  // namespace byheart
