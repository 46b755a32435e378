// AVX-512 (F, BW, DQ, VL) with VNNI: 16 lanes are one register.
#pragma once

#include <immintrin.h>

#define BYHEART_REGISTER_BYTES 64
#include "registers.h"

namespace byheart::BYHEART_ISA {

constexpr int kTile = 12;
constexpr int kFloatTile = 8;
constexpr int kFloatRegisters = 32;
constexpr bool kReadsStreams = true;
constexpr int kSignedBias = 128;  // `dpbusd` wants unsigned weights

inline __m128i load_128(const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); }
inline __m256i load_256(const void* p) { return _mm256_loadu_si256(static_cast<const __m256i*>(p)); }

inline FloatPart fma(FloatPart a, FloatPart b, FloatPart c) { return _mm512_fmadd_ps(a, b, c); }
inline FloatPart load_part(const Half* p) { return _mm512_cvtph_ps(load_256(p)); }
inline IntPart load_part(const int8_t* p) { return IntPart(_mm512_cvtepi8_epi32(load_128(p))); }
inline IntPart load_pairs(const int8_t* p) { return IntPart(_mm512_cvtepi8_epi16(load_256(p))); }

inline void store_part(Half* p, FloatPart x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(p), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

inline void store_part(int8_t* p, IntPart x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm512_cvtsepi32_epi8(__m512i(x)));
}

inline IntPart look_up(const int8_t* table, IntPart codes) {
  return IntPart(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_128(table)), __m512i(codes)));
}

inline IntPart add_pair_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}

inline IntPart add_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(_mm512_dpbusd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}

inline IntPart multiplier(IntPart pairs, int which) { return half_of_pairs(pairs, which); }

// The input is broadcast by the product itself. Compilers spend an instruction and a register on it.
inline IntPart add_quad_products(IntPart sums, IntPart weights, const int8_t* quad) {
#ifdef __AVX512VNNI__  // the tests also compile this header on emulated intrinsics
  asm("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(weights), "m"(*reinterpret_cast<const int32_t*>(quad)));
  return sums;
#else
  return add_products(sums, weights, splat_quad(quad));
#endif
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, Ones, Ints (&sums)[Count]) {
  BYHEART_UNROLLED(quad, Quads) {
    const IntPart w = weights(quad, 0) ^ int32_t(Bits == 8 ? 0x80808080 : 0);
    BYHEART_UNROLLED(token, Count)
      sums[token].part[0] = add_quad_products(sums[token].part[0], w, inputs + token * stride + 4 * quad);
  }
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, const Ints& multipliers,
                     Ints (&sums)[Count]) {
  Ints dots[Count] = {};
  add_dots<Bits, Quads>(weights, inputs, stride, Ones{}, dots);
  BYHEART_UNROLLED(token, Count)
    sums[token].part[0] += dots[token].part[0] * multipliers.part[0];
}

}  // namespace byheart::BYHEART_ISA
