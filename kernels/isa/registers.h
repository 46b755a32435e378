// What the instruction sets have in common: 16 lanes, held in as many registers as it takes.
//
// Each set's header then defines, on one register:
//   fma, load_part, store_part   fused multiply-add; halves and bytes to and from 32-bit lanes
//   load_pairs                   two bytes a lane, widened to 16 bits
//   add_pair_products            adds the two products of such pairs
//   add_products                 the set's cheapest multiply-add of bytes
//   look_up                      each byte, below 16, replaced by its entry in a table
//   multiplier                   one of a lane's pair, in the form that add_dots takes
// and on all 16 lanes:
//   add_dots     sums[token] += multipliers * (weights . the token's inputs) over Quads quads, exactly.
//                Signed weights count as kSignedBias more than they are.
//   kTile, kFloatTile, kFloatRegisters   how many tokens' sums fit in registers at once
//   kReadsStreams   whether one or two tokens take several panels at a time
#pragma once

#include "../weights.h"

namespace byheart::BYHEART_ISA {

constexpr int kWidth = BYHEART_REGISTER_BYTES / 4;
constexpr int kParts = kLanes / kWidth;

using FloatPart = float __attribute__((vector_size(BYHEART_REGISTER_BYTES)));
using IntPart = int32_t __attribute__((vector_size(BYHEART_REGISTER_BYTES)));
using UnsignedPart = uint32_t __attribute__((vector_size(BYHEART_REGISTER_BYTES)));

struct Floats {
  FloatPart part[kParts];
};
struct Ints {
  IntPart part[kParts];
};

// In place of multipliers that are all 1.
struct Ones {};

// A loop that the compiler must write out, so that the arrays it indexes stay in registers.
#define BYHEART_UNROLLED(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); ++index)

// The lanes whose register i is `expression`.
#define BYHEART_LANEWISE(Lanes, expression) \
  ({                                        \
    Lanes made;                             \
    BYHEART_UNROLLED(i, kParts)             \
      made.part[i] = (expression);          \
    made;                                   \
  })

template <class Part> inline Part load_register(const void* p) {
  Part part;
  __builtin_memcpy(&part, p, sizeof part);
  return part;
}

// Four bytes, in every lane.
inline IntPart splat_quad(const void* p) { return IntPart{} + load_register<int32_t>(p); }

inline IntPart half_of_pairs(IntPart pairs, int which) {
  return IntPart(UnsignedPart(pairs) << (which ? 0 : 16)) >> 16;
}

// Adds a piece of each byte of `plane` to the codes, which hold the pieces below it.
inline UnsignedPart add_piece(UnsignedPart codes, UnsignedPart plane, Piece piece) {
  const uint8_t mask = uint8_t(((1 << piece.width) - 1) << piece.to);
#if defined(__aarch64__)  // which shifts single bytes, and selects bits in one instruction
  using Bytes = uint8_t __attribute__((vector_size(BYHEART_REGISTER_BYTES)));
  const Bytes shifted = Bytes(plane) >> (piece.from - piece.to);
  if (piece.to == 0 && piece.from + piece.width == 8)
    return UnsignedPart(shifted);
  if (piece.to > 0)
    return UnsignedPart(Bytes(codes) ^ ((Bytes(codes) ^ shifted) & mask));
#endif
  return codes | (plane >> (piece.from - piece.to) & mask * 0x01010101u);
}

// How many sums of two products fit in an int16: 8 * 2 * 15 * 127 < 32768, and so on.
constexpr int products_in_16_bits(int bits, int most) {
  const int fit = bits == 8 ? 1 : 128 >> bits;
  return fit < most ? fit : most;
}

}  // namespace byheart::BYHEART_ISA
