// NEON with the dot-product extension: 16 lanes are four registers.
#pragma once

#include <arm_neon.h>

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
  const int16x8_t x = int16x8_t(a);
  const int16x8_t y = int16x8_t(b);
  return sums + IntPart(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

inline IntPart add_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(vdotq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
}

inline IntPart multiplier(IntPart pairs, int which) { return half_of_pairs(pairs, which); }

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, const Ints& multipliers,
                     Ints (&sums)[Count]) {
  int32x4_t dots[Count][kParts] = {};
  BYHEART_UNROLLED(run, Quads / 4) {
    BYHEART_UNROLLED(part, kParts) {
      int8x16_t w[4];
      BYHEART_UNROLLED(quad, 4)
        w[quad] = int8x16_t(weights(4 * run + quad, part));
      BYHEART_UNROLLED(token, Count) {
        const int8x16_t x = vld1q_s8(inputs + token * stride + 16 * run);
        int32x4_t& dot = dots[token][part];
        dot = vdotq_laneq_s32(vdotq_laneq_s32(dot, w[0], x, 0), w[1], x, 1);
        dot = vdotq_laneq_s32(vdotq_laneq_s32(dot, w[2], x, 2), w[3], x, 3);
      }
    }
  }
  BYHEART_UNROLLED(token, Count) {
    BYHEART_UNROLLED(part, kParts)
      sums[token].part[part] += IntPart(dots[token][part]) * multipliers.part[part];
  }
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, Ones, Ints (&sums)[Count]) {
  add_dots<Bits, Quads>(weights, inputs, stride, BYHEART_LANEWISE(Ints, IntPart{} + 1), sums);
}

}  // namespace byheart::BYHEART_ISA
