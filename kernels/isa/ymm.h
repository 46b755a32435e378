// What AVX2 and AVX-VNNI share, which is all but the integer products: 16 lanes are two registers.
#pragma once

#include <immintrin.h>

#define BYHEART_REGISTER_BYTES 32
#include "registers.h"

namespace byheart::BYHEART_ISA {

constexpr int kFloatTile = 6;
constexpr int kFloatRegisters = 16;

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

// The multiplier in both halves of each lane, where a 16-bit multiply-add applies it.
inline IntPart multiplier(IntPart pairs, int which) {
  const IntPart lanes = {0, 1, 2, 3, 0, 1, 2, 3};
  return IntPart(_mm256_shuffle_epi8(__m256i(pairs), __m256i(lanes * 0x04040404 + (0x01000100 + which * 0x02020202))));
}

}  // namespace byheart::BYHEART_ISA
