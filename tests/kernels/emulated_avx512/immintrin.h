// The intrinsics that isa/avx512_vnni.h uses, lane by lane, as Intel's guide defines them.
// One that the kernels start to use must be added here.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "half.h"

template <class T, int Bytes> using Register [[gnu::vector_size(Bytes)]] = T;
using __m128i = Register<long long, 16>;
using __m256i = Register<long long, 32>;
using __m512i = Register<long long, 64>;
using __m512 = Register<float, 64>;

constexpr int _MM_FROUND_TO_NEAREST_INT = 0;

// The `Count` lanes of type T whose lane i is `expression`.
#define LANES(T, Count, expression)      \
  ({                                     \
    Register<T, Count * sizeof(T)> made; \
    for (int i = 0; i < Count; ++i)      \
      made[i] = T(expression);           \
    made;                                \
  })

// Lane i of a register that is read as lanes of type T.
#define LANE(T, x, i) (reinterpret_cast<const T*>(&(x))[i])

inline __m128i _mm_loadu_si128(const void* p) {
  __m128i x;
  std::memcpy(&x, p, sizeof x);
  return x;
}
inline __m256i _mm256_loadu_si256(const void* p) {
  __m256i x;
  std::memcpy(&x, p, sizeof x);
  return x;
}
inline void _mm_storeu_si128(void* p, __m128i x) { std::memcpy(p, &x, sizeof x); }
inline void _mm256_storeu_si256(void* p, __m256i x) { std::memcpy(p, &x, sizeof x); }

inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) { return LANES(float, 16, std::fma(a[i], b[i], c[i])); }
inline __m512 _mm512_cvtph_ps(__m256i a) { return LANES(float, 16, byheart::widen(LANE(uint16_t, a, i))); }
inline __m256i _mm512_cvtps_ph(__m512 a, int) { return __m256i(LANES(uint16_t, 16, byheart::to_half(a[i]))); }
inline __m512i _mm512_cvtepi8_epi32(__m128i a) { return __m512i(LANES(int32_t, 16, LANE(int8_t, a, i))); }
inline __m512i _mm512_cvtepi8_epi16(__m256i a) { return __m512i(LANES(int16_t, 32, LANE(int8_t, a, i))); }
inline __m512i _mm512_broadcast_i32x4(__m128i a) { return __m512i(LANES(int32_t, 16, LANE(int32_t, a, i % 4))); }

inline __m128i _mm512_cvtsepi32_epi8(__m512i a) {
  return __m128i(LANES(int8_t, 16, std::clamp(LANE(int32_t, a, i), -128, 127)));
}

// An index reaches only its own 16 bytes, and a negative one gives 0.
inline __m512i _mm512_shuffle_epi8(__m512i a, __m512i b) {
  return __m512i(
      LANES(int8_t, 64, LANE(int8_t, b, i) < 0 ? 0 : LANE(int8_t, a, i / 16 * 16 + LANE(int8_t, b, i) % 16)));
}

// The sum of the products within one 32-bit lane. Like the instructions, it wraps around.
template <class A, class B> uint32_t dot_in_lane(const __m512i& a, const __m512i& b, int lane) {
  constexpr int kCount = 4 / sizeof(A);
  uint32_t sum = 0;
  for (int i = lane * kCount; i < (lane + 1) * kCount; ++i)
    sum += LANE(A, a, i) * LANE(B, b, i);
  return sum;
}

inline __m512i _mm512_dpwssd_epi32(__m512i sums, __m512i a, __m512i b) {
  return __m512i(LANES(uint32_t, 16, (LANE(uint32_t, sums, i) + dot_in_lane<int16_t, int16_t>(a, b, i))));
}

inline __m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b) {
  return __m512i(LANES(uint32_t, 16, (LANE(uint32_t, sums, i) + dot_in_lane<uint8_t, int8_t>(a, b, i))));
}
