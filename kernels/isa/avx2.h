// AVX2 with FMA and F16C: 16 lanes are two registers.
#pragma once

#include <immintrin.h>

#define BYHEART_REGISTER_BYTES 32
#include "registers.h"

namespace byheart::BYHEART_ISA {

constexpr int kTile = 4;
constexpr int kFloatTile = 6;
constexpr int kFloatRegisters = 16;
constexpr bool kReadsStreams = true;
constexpr int kSignedBias = 0;

inline __m128i load_128(const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); }

inline FloatPart fma(FloatPart a, FloatPart b, FloatPart c) { return _mm256_fmadd_ps(a, b, c); }
inline FloatPart load_part(const Half* p) { return _mm256_cvtph_ps(load_128(p)); }
inline IntPart load_part(const int8_t* p) { return IntPart(_mm256_cvtepi8_epi32(_mm_loadu_si64(p))); }
inline IntPart load_pairs(const int8_t* p) { return IntPart(_mm256_cvtepi8_epi16(load_128(p))); }

inline void store_part(Half* p, FloatPart x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

inline void store_part(int8_t* p, IntPart x) {
  const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  _mm_storeu_si64(p, _mm_packs_epi16(words, words));
}

inline IntPart look_up(const int8_t* table, IntPart codes) {
  return IntPart(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(table)), __m256i(codes)));
}

inline IntPart add_pair_products(IntPart sums, IntPart a, IntPart b) {
  return sums + IntPart(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

inline IntPart add_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(_mm256_add_epi16(__m256i(sums), _mm256_maddubs_epi16(__m256i(a), __m256i(b))));
}

// The multiplier in both halves of each lane, where `madd` applies it for free.
inline IntPart multiplier(IntPart pairs, int which) {
  const IntPart lanes = {0, 1, 2, 3, 0, 1, 2, 3};
  return IntPart(_mm256_shuffle_epi8(__m256i(pairs), __m256i(lanes * 0x04040404 + (0x01000100 + which * 0x02020202))));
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
