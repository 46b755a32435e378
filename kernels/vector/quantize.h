// One token's activations to 8 bits.
#pragma once

#include "lanes.h"

namespace byheart::BYHEART_ISA {

// Combines neighbours until 16 values are left. For 16 vectors, that is far cheaper than taking each apart.
template <int Count, class Combine> inline void fold(const int32_t (&values)[Count], Combine combine, int32_t* out) {
  alignas(64) int32_t half[Count / 2];
  for (int i = 0; i < Count / 2; ++i)
    half[i] = combine(values[2 * i], values[2 * i + 1]);
  if constexpr (Count / 2 > kLanes)
    fold(half, combine, out);
  else
    __builtin_memcpy(out, half, sizeof half);
}

// What a NaN rounds to is of any size. Its block's scale is NaN too, so such sums need only be defined.
constexpr auto kWrappingSum = [](uint32_t a, uint32_t b) { return a + b; };

// Compared as integers, where a NaN is largest of all: it then reaches the logits, and is reported.
template <int Count> inline Ints largest_magnitudes(const float* x) {
  Ints largest = {};
  for (int first = 0; first < Count; first += kLanes)
    largest = max(BYHEART_LANEWISE(Ints, load_register<IntPart>(x + first + i * kWidth)) & 0x7fffffff, largest);
  return largest;
}

template <int Count> inline float largest_magnitude(const float* x) {
  return __builtin_bit_cast(float, max_lane<int32_t>(largest_magnitudes<Count>(x)));
}

inline float factor_for(float largest) { return largest > 1e-30f ? 127 / largest : 0.f; }

[[gnu::flatten]] inline void quantize_groups(const float* x, int columns, GroupInput* out, size_t stride) {
  for (int left = columns / kGroup; left > 0; left -= kLanes, x += kLanes * kGroup, out += kLanes * stride) {
    const int groups = lesser(left, kLanes);
    alignas(64) int32_t lanes[kLanes * kLanes], largest[kLanes], sums[kLanes];
    for (int group = 0; group < kLanes; ++group)
      store(lanes + group * kLanes, group < groups ? largest_magnitudes<kGroup>(x + group * kGroup) : Ints{});
    fold(lanes, [](int a, int b) { return greater(a, b); }, largest);
    for (int group = 0; group < groups; ++group) {
      GroupInput& block = out[group * stride];
      const float magnitude = __builtin_bit_cast(float, largest[group]);
      const Floats factor = splat(factor_for(magnitude));
      Ints sum = {};
      BYHEART_UNROLLED(half, 2) {
        const Ints values = round(load(x + group * kGroup + half * kLanes) * factor);
        store(block.values + half * kLanes, values);
        sum = sum + (values & 0xffff);
      }
      store(lanes + group * kLanes, sum);
      block.scale = magnitude / 127;
    }
    fold(lanes, kWrappingSum, sums);
    for (int group = 0; group < groups; ++group) {
      out[group * stride].sum = int16_t(sums[group]);
      out[group * stride].minus_128_sums = -128 * int16_t(sums[group]);
    }
  }
}

[[gnu::flatten]] inline void quantize_supers(const float* x, int columns, SuperInput* out, size_t stride) {
  for (int column = 0; column < columns; column += kSuper, x += kSuper, out += stride) {
    const float largest = largest_magnitude<kSuper>(x);
    const Floats factor = splat(factor_for(largest));
    alignas(64) int32_t pairs[kSuper], sums[kLanes];  // a value in the high half, and its magnitude in the low
    for (int first = 0; first < kSuper; first += kLanes) {
      const Ints values = round(load(x + first) * factor);
      store(out->values + first, values);
      const Ints magnitudes = round(max(load(x + first), -load(x + first)) * factor);
      store(pairs + first, BYHEART_LANEWISE(Ints, IntPart(UnsignedPart(values.part[i]) << 16) | magnitudes.part[i]));
    }
    fold(pairs, kWrappingSum, sums);
    int sum = 0, most = 0;
    for (int i = 0; i < 16; ++i) {
      sum += out->sums_of_16[i] = int16_t(sums[i] >> 16);
      most = greater(most, sums[i] & 0xffff);
    }
    for (int i = 0; i < 8; ++i)
      out->sums_of_32[i] = int16_t(out->sums_of_16[2 * i] + out->sums_of_16[2 * i + 1]);
    out->scale = largest / 127;
    out->sum = sum;
    out->most_in_16 = most;
  }
}

}  // namespace byheart::BYHEART_ISA
