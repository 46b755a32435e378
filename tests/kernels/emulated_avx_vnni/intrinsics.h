// The two intrinsics that AVX-VNNI adds to AVX2, made of AVX2's own without saturating.
#pragma once

#include <immintrin.h>

inline __m256i emulated_dpwssd(__m256i sums, __m256i a, __m256i b) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}

// The bytes of `a` are unsigned, and those of `b` signed.
inline __m256i emulated_dpbusd(__m256i sums, __m256i a, __m256i b) {
  const __m256i even_a = _mm256_srli_epi16(_mm256_slli_epi16(a, 8), 8);
  const __m256i even_b = _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8);
  return emulated_dpwssd(emulated_dpwssd(sums, even_a, even_b), _mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
}

#define _mm256_dpwssd_avx_epi32 emulated_dpwssd
#define _mm256_dpbusd_avx_epi32 emulated_dpbusd
