// NEON with the dot-product extension: 16 lanes are four registers.
#pragma once

#include <arm_neon.h>

#include <type_traits>

#define BYHEART_REGISTER_BYTES 16
#include "registers.h"

namespace byheart::BYHEART_ISA {

constexpr int kTile = 4;
constexpr int kFloatTile = 6;
constexpr int kFloatRegisters = 32;
constexpr bool kReadsStreams = false;
constexpr int kSignedBias = 0;

inline FloatPart fma(FloatPart a, FloatPart b, FloatPart c) {
  return FloatPart(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
}

inline FloatPart load_part(const Half* p) { return FloatPart(vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)))); }
inline IntPart load_pairs(const int8_t* p) { return IntPart(vmovl_s8(vld1_s8(p))); }

inline IntPart load_part(const int8_t* p) {
  return IntPart(vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8(int8x16_t(splat_quad(p)))))));
}

inline void store_part(Half* p, FloatPart x) { vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(float32x4_t(x)))); }

inline void store_part(int8_t* p, IntPart x) {
  const int16x4_t words = vmovn_s32(int32x4_t(x));
  const int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
  __builtin_memcpy(p, &bytes, 4);
}

inline IntPart look_up(const int8_t* table, IntPart codes) {
  return IntPart(vqtbl1q_s8(vld1q_s8(table), uint8x16_t(codes)));
}

inline IntPart add_pair_products(IntPart sums, IntPart a, IntPart b) {
  const int32x4_t firsts = vmlal_s16(int32x4_t(sums), vmovn_s32(int32x4_t(a)), vmovn_s32(int32x4_t(b)));
  return IntPart(vmlal_s16(firsts, vshrn_n_s32(int32x4_t(a), 16), vshrn_n_s32(int32x4_t(b), 16)));
}

inline IntPart add_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(vdotq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
}

inline IntPart multiplier(IntPart pairs, int which) { return half_of_pairs(pairs, which); }

// The products are in assembly so that they stay in order. Left to itself, GCC copies and spills the dots.
inline IntPart zeros() {
  IntPart part;
  asm volatile("movi %0.2d, #0" : "=w"(part));
  return part;
}

template <int Quad, int Count>
inline void add_quad(IntPart weights, const int8_t* inputs, size_t stride, IntPart (&dots)[Count]) {
  BYHEART_UNROLLED(token, Count) {
    const IntPart quads = load_register<IntPart>(inputs + token * stride);
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(dots[token]) : "w"(weights), "w"(quads), "n"(Quad));
  }
}

// Four rows at a time, so that these rows' dots and all the sums stay in registers.
template <int Bits, int Quads, int Count, class Weights, class Multipliers>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, const Multipliers& multipliers,
                     Ints (&sums)[Count]) {
  constexpr bool kOnes = std::is_same_v<Multipliers, Ones>;
  BYHEART_UNROLLED(part, kParts) {
    if constexpr (Count > 2)
      asm volatile("" : "+r"(inputs));  // loading them again is cheaper than holding them
    IntPart dots[Count];
    BYHEART_UNROLLED(token, Count)
      dots[token] = kOnes ? sums[token].part[part] : zeros();
    BYHEART_UNROLLED(run, Quads / 4) {
      add_quad<0>(weights(4 * run, part), inputs + 16 * run, stride, dots);
      add_quad<1>(weights(4 * run + 1, part), inputs + 16 * run, stride, dots);
      add_quad<2>(weights(4 * run + 2, part), inputs + 16 * run, stride, dots);
      add_quad<3>(weights(4 * run + 3, part), inputs + 16 * run, stride, dots);
    }
    BYHEART_UNROLLED(token, Count) {
      IntPart& sum = sums[token].part[part];
      if constexpr (kOnes)
        sum = dots[token];
      else
        asm volatile("mla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(dots[token]), "w"(multipliers.part[part]));
    }
  }
}

}  // namespace byheart::BYHEART_ISA
