// One token's activations to 8 bits.
#pragma once

#include "lanes.h"

namespace byheart::BYHEART_ISA {

// Compared as integers, where a NaN is largest of all: it then reaches the logits, and is reported.
template <int Count> inline float largest_magnitude(const float* x) {
  Ints largest = {};
  for (int first = 0; first < Count; first += kLanes)
    largest = max(BYHEART_LANEWISE(Ints, load_register<IntPart>(x + first + i * kWidth)) & 0x7fffffff, largest);
  return __builtin_bit_cast(float, max_lane<int32_t>(largest));
}

template <int Count> inline int sum_of(const int8_t* values) {
  int sum = 0;
  for (int i = 0; i < Count; ++i)
    sum += values[i];
  return sum;
}

// In steps over whole arrays, which compilers vectorise.
inline int most_in_16(const int8_t* values) {
  uint8_t magnitudes[kSuper];
  for (int i = 0; i < kSuper; ++i)
    magnitudes[i] = uint8_t(values[i] < 0 ? -values[i] : values[i]);
  int32_t quads[kSuper / 4];
  for (int i = 0; i < kSuper / 4; ++i) {
    const uint32_t bytes = load_register<uint32_t>(magnitudes + 4 * i);
    const uint32_t pairs = (bytes & 0x00ff00ff) + (bytes >> 8 & 0x00ff00ff);
    quads[i] = int32_t((pairs & 0xffff) + (pairs >> 16));
  }
  int most = 0;
#pragma GCC unroll 1
  for (int i = 0; i < kSuper / 4; i += 4)
    most = greater(most, quads[i] + quads[i + 1] + quads[i + 2] + quads[i + 3]);
  return most;
}

template <int Count, class Input> inline void quantize_block(const float* x, Input& out) {
  const float largest = largest_magnitude<Count>(x);
  const Floats factor = splat(largest > 1e-30f ? 127 / largest : 0.f);
  for (int i = 0; i < Count; i += kLanes)
    store(out.values + i, round(load(x + i) * factor));
  out.scale = largest / 127;
}

[[gnu::flatten]] inline void quantize_groups(const float* x, int columns, GroupInput* out, size_t stride) {
  for (int group = 0; group < columns / kGroup; ++group)
    quantize_block<kGroup>(x + group * kGroup, out[group * stride]);
  // Apart, since a load of bytes that were just stored in pieces waits for them to reach the cache.
  for (int column = 0; column < columns; column += kGroup, out += stride) {
    out->sum = sum_of<kGroup>(out->values);
    out->minus_128_sums = -128 * out->sum;
  }
}

[[gnu::flatten]] inline void quantize_supers(const float* x, int columns, SuperInput* out, size_t stride) {
  for (int column = 0; column < columns; column += kSuper, out += stride) {
    quantize_block<kSuper>(x + column, *out);
    for (int i = 0; i < 16; ++i)
      out->sums_of_16[i] = int16_t(sum_of<16>(out->values + 16 * i));
    int sum = 0;
    for (int i = 0; i < 8; ++i)
      sum += out->sums_of_32[i] = int16_t(out->sums_of_16[2 * i] + out->sums_of_16[2 * i + 1]);
    out->sum = sum;
    if constexpr (kHasWideTiles)  // nothing else reads it
      out->most_in_16 = most_in_16(out->values);
  }
}

}  // namespace byheart::BYHEART_ISA
