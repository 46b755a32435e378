// NEON with the extension that multiplies small matrices of bytes, as vector/squares.h uses it.
#pragma once

#include "neon.h"

#define BYHEART_MULTIPLIES_SQUARES

namespace byheart::BYHEART_ISA {

// Each operand is eight columns of two tokens or two rows. Lane 2 * token + row gains their dot product.
inline IntPart add_square(IntPart sums, IntPart tokens, IntPart rows) {
  return IntPart(vmmlaq_s32(int32x4_t(sums), int8x16_t(tokens), int8x16_t(rows)));
}

// One half of `a` and the same half of `b`, in turns of this many bytes.
template <int Bytes, class Part> inline Part zip(Part a, Part b, int half) {
  if constexpr (Bytes == 2)
    return Part(half ? vzip2q_s16(int16x8_t(a), int16x8_t(b)) : vzip1q_s16(int16x8_t(a), int16x8_t(b)));
  if constexpr (Bytes == 4)
    return Part(half ? vzip2q_s32(int32x4_t(a), int32x4_t(b)) : vzip1q_s32(int32x4_t(a), int32x4_t(b)));
  return Part(half ? vzip2q_s64(int64x2_t(a), int64x2_t(b)) : vzip1q_s64(int64x2_t(a), int64x2_t(b)));
}

inline IntPart subtract_from_bytes(IntPart bytes, int8_t value) { return IntPart(int8x16_t(bytes) - value); }

// Two tokens' eight 16-bit numbers, each below 2^14, as an operand of their low 7 bits or of the rest.
inline IntPart low_bits(IntPart first, IntPart second) {
  return IntPart(vuzp1q_s8(int8x16_t(first), int8x16_t(second)) & 127);
}
inline IntPart high_bits(IntPart first, IntPart second) {
  return IntPart(vshrn_high_n_s16(vshrn_n_s16(int16x8_t(first), 7), int16x8_t(second), 7));
}

}  // namespace byheart::BYHEART_ISA
