// Loops that do nothing but read, or multiply: the ceilings that the other loops are held against.
#pragma once

#include "lanes.h"

namespace byheart::BYHEART_ISA {

inline void read_lines(const char* memory, size_t bytes, int streams) {
  with_constant<4>(streams, [&](auto count) {
    const size_t length = bytes / count - 4160;  // unequal offsets, so that streams use different cache sets
    IntPart any = {};
    for (size_t at = 0; at < length; at += 64)
      for (int stream = 0; stream < count; ++stream) {
        __builtin_prefetch(memory + stream * length + at + 4096 / count);
        any |= load_register<IntPart>(memory + stream * length + at);
      }
    [[maybe_unused]] volatile IntPart kept = any;
  });
}

template <auto Add = add_products, int ProductsPerByte = 1> double make_products(long rounds) {
  constexpr int kChains = 12;  // enough to hide the instruction's latency
  volatile IntPart unknown = {};
  IntPart sums[kChains];
  IntPart inputs = unknown;
  BYHEART_UNROLLED(chain, kChains)
    sums[chain] = unknown;
  for (long round = 0; round < rounds; ++round)
    BYHEART_UNROLLED(chain, kChains)
      sums[chain] = Add(sums[chain], sums[(chain + 1) % kChains], inputs);
  BYHEART_UNROLLED(chain, kChains)
    unknown = sums[chain];
  return double(rounds) * kChains * sizeof(IntPart) * ProductsPerByte;
}

}  // namespace byheart::BYHEART_ISA
