// Any little-endian CPU: the compiler's own vectors, four lanes at a time.
#pragma once

#include "../half.h"

#define BYHEART_REGISTER_BYTES 16
#include "registers.h"

namespace byheart::BYHEART_ISA {

constexpr int kTile = 2;
constexpr int kFloatTile = 2;
constexpr int kFloatRegisters = 16;
constexpr bool kReadsStreams = false;
constexpr int kSignedBias = 0;

using Words = int16_t __attribute__((vector_size(16)));
using UnsignedWords = uint16_t __attribute__((vector_size(16)));

#if defined(__FP_FAST_FMAF) || defined(__aarch64__)
inline FloatPart fma(FloatPart a, FloatPart b, FloatPart c) {
  for (int i = 0; i < kWidth; ++i)
    c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}
#else
// Without the instruction, libm's fmaf is a hundred times slower than this. The product is exact in
// a double. The sum is rounded to odd, after which rounding to a float equals rounding once.
inline FloatPart fma(FloatPart a, FloatPart b, FloatPart c) {
  using Doubles = double __attribute__((vector_size(16)));
  using Longs = uint64_t __attribute__((vector_size(16)));
  FloatPart result;
  for (int i = 0; i < kWidth; i += 2) {
    const Doubles product = Doubles{a[i], a[i + 1]} * Doubles{b[i], b[i + 1]};
    const Doubles addend = {c[i], c[i + 1]};
    const Doubles sum = product + addend;
    const Doubles added = sum - product;
    const Doubles error = (product - (sum - added)) + (addend - added);
    const Longs inexact = Longs(error * error > 0) & 1;  // false for infinities too
    const Longs overshot = (Longs(sum) ^ Longs(error)) >> 63 & inexact;
    const Doubles odd = Doubles((Longs(sum) - overshot) | inexact);
    result[i] = float(odd[0]);
    result[i + 1] = float(odd[1]);
  }
  asm("" : "+m"(result));  // or GCC 12 hands the doubles to the next fma without rounding them
  return result;
}
#endif

inline FloatPart load_part(const Half* p) { return FloatPart{widen(p[0]), widen(p[1]), widen(p[2]), widen(p[3])}; }
inline IntPart load_part(const int8_t* p) { return IntPart{p[0], p[1], p[2], p[3]}; }
inline IntPart load_pairs(const int8_t* p) { return IntPart(Words{p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]}); }

inline void store_part(Half* p, FloatPart x) {
  for (int i = 0; i < kWidth; ++i)
    p[i] = to_half(x[i]);
}

inline void store_part(int8_t* p, IntPart x) {
  for (int i = 0; i < kWidth; ++i)
    p[i] = int8_t(x[i]);
}

inline IntPart look_up(const int8_t* table, IntPart codes) {
  using Bytes = int8_t __attribute__((vector_size(16)));
  Bytes bytes = Bytes(codes);
  for (int i = 0; i < 16; ++i)
    bytes[i] = table[bytes[i]];
  return IntPart(bytes);
}

inline IntPart add_pair_products(IntPart sums, IntPart a, IntPart b) {
#if defined(__SSE2__)  // which every x86-64 has, while it lacks a 32-bit multiply
  return sums + IntPart(__builtin_ia32_pmaddwd128(Words(a), Words(b)));
#else
  return sums + half_of_pairs(a, 0) * half_of_pairs(b, 0) + half_of_pairs(a, 1) * half_of_pairs(b, 1);
#endif
}

inline IntPart multiplier(IntPart pairs, int which) { return half_of_pairs(pairs, which); }

inline Words even_bytes(IntPart x) { return Words(UnsignedWords(x) << 8) >> 8; }
inline Words odd_bytes(IntPart x) { return Words(x) >> 8; }

inline IntPart add_products(IntPart sums, IntPart a, IntPart b) {
  return IntPart(UnsignedWords(sums) + UnsignedWords(even_bytes(a) * even_bytes(b)) +
                 UnsignedWords(odd_bytes(a) * odd_bytes(b)));
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, const Ints& multipliers,
                     Ints (&sums)[Count]) {
  constexpr int kRun = products_in_16_bits(Bits, Quads);
  for (int part = 0; part < kParts; ++part) {
    IntPart dots[Count] = {};
    Words words[Count];
    BYHEART_UNROLLED(quad, Quads) {
      const IntPart w = weights(quad, part);
      BYHEART_UNROLLED(token, Count) {
        const IntPart x = splat_quad(inputs + token * stride + 4 * quad);
        const Words product = even_bytes(w) * even_bytes(x) + odd_bytes(w) * odd_bytes(x);
        words[token] = quad % kRun == 0 ? product : words[token] + product;
        if (quad % kRun == kRun - 1)
          dots[token] = add_pair_products(dots[token], IntPart(words[token]), IntPart(Words{} + 1));
      }
    }
    BYHEART_UNROLLED(token, Count)
      sums[token].part[part] += dots[token] * multipliers.part[part];
  }
}

template <int Bits, int Quads, int Count, class Weights>
inline void add_dots(Weights weights, const int8_t* inputs, size_t stride, Ones, Ints (&sums)[Count]) {
  add_dots<Bits, Quads>(weights, inputs, stride, BYHEART_LANEWISE(Ints, IntPart{} + 1), sums);
}

}  // namespace byheart::BYHEART_ISA
