// What this machine can do at best, in the median of several tries.
#pragma once

#include <string>

namespace byheart {

// Bytes a second. `bytes` should be far more than the caches hold.
double measure_bandwidth(const std::string& instruction_set, int threads, size_t bytes);
// Products of two 8-bit numbers a second.
double measure_products(const std::string& instruction_set, int threads);

}  // namespace byheart
