// From a block's indices into a grid to the values that they stand for.
#pragma once

#include "lanes.h"

namespace byheart::BYHEART_ISA {

// Single loads, because x86's gather instruction is a third slower on AMD's Zen 3.
template <class Index> inline UnsignedPart gather(const uint32_t* grid, const Index* indices) {
  UnsignedPart entries = {};
  BYHEART_UNROLLED(lane, kWidth)
    entries[lane] = grid[indices[lane]];
  return entries;
}

template <class Format> struct ExpandedValues {
  constexpr ExpandedValues() {
    for (int code = 0; code < 16; ++code)
      table[code] = int8_t(Format::kValues[code] + Format::Expanded::kZero);
  }
  int8_t table[16];
};

// points: [point][row]
template <class Format, class Index>
inline void expand_points(const Block<Format>& w, const Index* points, Codes<8>* out) {
  static constexpr ExpandedValues<Format> kValues;
  constexpr int kQuads = Format::kPointColumns / 4;  // in a point
  for (int group = 0; group < kSuper / kGroup; ++group, points += 8 / kQuads * kLanes)
#pragma GCC unroll 1
    for (int row = 0; row < kLanes; row += kWidth)
      BYHEART_UNROLLED(point, 8 / kQuads) {
        const UnsignedPart levels = gather(Format::kGrid, points + row + point * kLanes);
        BYHEART_UNROLLED(half, kQuads) {
          const int quad = point * kQuads + half;
          UnsignedPart codes = kQuads == 1 ? levels : levels >> 4 * half & 0x0f0f0f0f;
          if constexpr (Format::kHasSigns) {
            const UnsignedPart signs = load_register<UnsignedPart>(w.signs[group].planes[0][row]);
            codes |= (quad < 3 ? signs << (3 - quad) : signs >> (quad - 3)) & 0x08080808;
          }
          const IntPart values = look_up(kValues.table, IntPart(codes));
          __builtin_memcpy(out[group].planes[quad][row], &values, sizeof values);
        }
      }
}

template <class Format> inline void join_indices(const Block<Format>& w, uint16_t* points) {
  constexpr int kRun = sizeof w.high_bits;
  constexpr int kMask = ((1 << Format::kHighBits) - 1) << 8;
  BYHEART_UNROLLED(run, 8 / Format::kHighBits)
    for (int i = 0; i < kRun; ++i)
      points[run * kRun + i] =
          uint16_t(w.low_bits[run * kRun + i] | (w.high_bits[i] << (8 - run * Format::kHighBits) & kMask));
}

// The result lacks the factor kUnit, by which its scale could not be multiplied exactly.
template <HasGrid Format>
[[gnu::flatten, gnu::noinline]] void expand(const Block<Format>& __restrict w,
                                            Block<typename Format::Expanded>& __restrict out) {
  if constexpr (Format::kHighBits == 0) {
    expand_points(w, w.low_bits, out.codes);
  } else {
    alignas(64) uint16_t points[Format::kPoints * kLanes];
    join_indices(w, points);
    expand_points(w, points, out.codes);
  }
  constexpr int kCopies = Format::kSubColumns / Format::Expanded::kSubColumns;  // of each sub-scale
  BYHEART_UNROLLED(pair, Format::Expanded::kSubs / 2) {
    using Pairs = uint16_t __attribute__((vector_size(2 * kLanes)));
    Pairs factors;
    __builtin_memcpy(&factors, w.sub_scale.pairs[pair / kCopies / 2], sizeof factors);
    factors = (factors >> pair / kCopies % 2 * 4 & 0x0f0f) * 2 + 0x0101;
    if constexpr (kCopies == 2)
      factors = (factors >> pair % 2 * 8 & 0xff) * 0x0101;
    __builtin_memcpy(out.sub_scale.pairs[pair], &factors, sizeof factors);
  }
  __builtin_memcpy(out.scale, w.scale, sizeof w.scale);
}

}  // namespace byheart::BYHEART_ISA
