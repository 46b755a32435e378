// AVX2 with VNNI's dot products in their VEX form, for Intel's CPUs that have no AVX-512.
#pragma once

#include "ymm.h"

namespace byheart::BYHEART_ISA {

// `dpbusd` needs 10 chains. A tile has 8, but each group starts new ones, which the CPU overlaps with the last.
constexpr int kTile = 4;
constexpr bool kReadsStreams = true;  // as with AVX2, which these CPUs would otherwise run
constexpr int kSignedBias = 128;  // `dpbusd` wants unsigned weights

inline IntPart add_pair_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(a), __m256i(b)));
}

inline IntPart add_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(a), __m256i(b)));
}

template <int Bits, int Count, class Weights>
inline void add_quad(Weights weights, int quad, const int8_t* inputs, size_t stride, Ints (&sums)[Count]) {
  const Ints w = BYHEART_LANEWISE(Ints, weights(quad, i) ^ int32_t(Bits == 8 ? 0x80808080 : 0));
  BYHEART_UNROLLED(token, Count) {
    const IntPart x = splat_quad(inputs + token * stride + 4 * quad);
    sums[token] = BYHEART_LANEWISE(Ints, add_products(sums[token].part[i], w.part[i], x));
  }
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, Ones, Ints (&sums)[Count]) {
  BYHEART_UNROLLED(quad, Quads)
    add_quad<Bits>(weights, quad, inputs, stride, sums);
}

inline IntPart swap_halves(IntPart x) {
  const IntPart lanes = {0, 1, 2, 3, 0, 1, 2, 3};
  return IntPart(_mm256_shuffle_epi8(__m256i(x), __m256i(lanes * 0x04040404 + 0x01000302)));
}

// A 32-bit multiply takes the ports of two `dpbusd`. Four quads of 4-bit weights sum to less than 2^15, so
// each such run goes to its own half of the lane, and one `dpwssd` multiplies both.
template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, const Ints& multipliers,
                     Ints (&sums)[Count]) {
  constexpr bool kInHalves = Bits <= 4;
  constexpr int32_t kStart = kInHalves ? 0x80008000 : 0;  // from which a half neither borrows nor carries
  Ints dots[Count];
  BYHEART_UNROLLED(token, Count)
    dots[token] = BYHEART_LANEWISE(Ints, IntPart{} + kStart);
  BYHEART_UNROLLED(quad, Quads) {
    if (kInHalves && quad == 4)
      BYHEART_UNROLLED(token, Count)
        dots[token] = BYHEART_LANEWISE(Ints, swap_halves(dots[token].part[i]));
    add_quad<Bits>(weights, quad, inputs, stride, dots);
  }
  BYHEART_UNROLLED(token, Count)
    BYHEART_UNROLLED(part, kParts) {
      IntPart& sum = sums[token].part[part];
      const IntPart dot = dots[token].part[part] ^ kStart;
      sum = kInHalves ? add_pair_products(sum, dot, multipliers.part[part])
                      : sum + dot * half_of_pairs(multipliers.part[part], 1);
    }
}

}  // namespace byheart::BYHEART_ISA
