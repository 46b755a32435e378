// AVX2 with FMA and F16C.
#pragma once

#include "ymm.h"

namespace byheart::BYHEART_ISA {

constexpr int kTile = 4;
constexpr bool kReadsStreams = true;
constexpr int kSignedBias = 0;

inline IntPart add_pair_products(IntPart sums, IntPart a, IntPart b) {
  return sums + IntPart(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

inline IntPart add_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(_mm256_add_epi16(__m256i(sums), _mm256_maddubs_epi16(__m256i(a), __m256i(b))));
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, const Ints& multipliers,
                     Ints (&sums)[Count]) {
  constexpr int kRun = products_in_16_bits(Bits, Quads);
  __m256i words[Count][kParts];
  BYHEART_UNROLLED(quad, Quads) {
    const __m256i w[kParts] = {__m256i(weights(quad, 0)), __m256i(weights(quad, 1))};
    BYHEART_UNROLLED(token, Count) {
      // As a float, since on Zen the integer broadcast takes an arithmetic port.
      const __m256i x =
          __m256i(_mm256_broadcast_ss(reinterpret_cast<const float*>(inputs + token * stride + 4 * quad)));
      BYHEART_UNROLLED(part, kParts) {
        // `maddubs` wants one side unsigned, so a signed weight hands its sign to the input.
        const __m256i product = Bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(w[part]), _mm256_sign_epi8(x, w[part]))
                                          : _mm256_maddubs_epi16(w[part], x);
        __m256i& word = words[token][part];
        word = quad % kRun == 0 ? product : _mm256_add_epi16(word, product);
        // The empty asm pins the order of the adds, which the compiler regroups into a tree that spills.
        asm("" : "+x"(word));
        if (quad % kRun == kRun - 1) {
          IntPart sum = add_pair_products(sums[token].part[part], IntPart(word), multipliers.part[part]);
          asm("" : "+x"(sum));
          sums[token].part[part] = sum;
        }
      }
    }
  }
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, Ones, Ints (&sums)[Count]) {
  add_dots<Bits, Quads>(weights, inputs, stride, BYHEART_LANEWISE(Ints, IntPart(_mm256_set1_epi16(1))), sums);
}

}  // namespace byheart::BYHEART_ISA
