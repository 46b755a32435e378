// Arithmetic on 16 lanes. Each operation rounds as IEEE 754 says, so every CPU agrees.
#pragma once

#include <type_traits>

#include "../kernels.h"
#include BYHEART_ISA_HEADER

namespace byheart::BYHEART_ISA {

// The standard library's inline functions are avoided in this folder: the linker could pick a copy
// compiled for one instruction set and run it on a CPU that lacks it.
inline int lesser(int a, int b) { return a < b ? a : b; }
inline int greater(int a, int b) { return a > b ? a : b; }
constexpr float kInfinity = __builtin_inff();
constexpr bool kHasWideTiles = kParts == 1;  // those of wide.h

inline Floats operator+(Floats a, Floats b) { return BYHEART_LANEWISE(Floats, a.part[i] + b.part[i]); }
inline Floats operator-(Floats a, Floats b) { return BYHEART_LANEWISE(Floats, a.part[i] - b.part[i]); }
inline Floats operator*(Floats a, Floats b) { return BYHEART_LANEWISE(Floats, a.part[i] * b.part[i]); }
inline Floats operator/(Floats a, Floats b) { return BYHEART_LANEWISE(Floats, a.part[i] / b.part[i]); }
inline Floats operator-(Floats a) { return BYHEART_LANEWISE(Floats, -a.part[i]); }
inline Floats fma(Floats a, Floats b, Floats c) {
  return BYHEART_LANEWISE(Floats, fma(a.part[i], b.part[i], c.part[i]));
}
// Both give b where a is NaN.
inline Floats max(Floats a, Floats b) {
  return BYHEART_LANEWISE(Floats, a.part[i] > b.part[i] ? a.part[i] : b.part[i]);
}
inline Floats min(Floats a, Floats b) {
  return BYHEART_LANEWISE(Floats, a.part[i] < b.part[i] ? a.part[i] : b.part[i]);
}

inline Ints operator+(Ints a, Ints b) { return BYHEART_LANEWISE(Ints, a.part[i] + b.part[i]); }
inline Ints operator*(Ints a, int b) { return BYHEART_LANEWISE(Ints, a.part[i] * b); }
inline Ints operator&(Ints a, int b) { return BYHEART_LANEWISE(Ints, a.part[i] & b); }
inline Ints max(Ints a, Ints b) { return BYHEART_LANEWISE(Ints, a.part[i] > b.part[i] ? a.part[i] : b.part[i]); }
inline Ints operator>>(Ints a, int b) { return BYHEART_LANEWISE(Ints, a.part[i] >> b); }

inline Floats splat(float x) { return BYHEART_LANEWISE(Floats, x - FloatPart{}); }
inline Ints splat(int32_t x) { return BYHEART_LANEWISE(Ints, x + IntPart{}); }

inline Floats load(const float* p) { return BYHEART_LANEWISE(Floats, load_register<FloatPart>(p + i * kWidth)); }
inline Floats load(const Half* p) { return BYHEART_LANEWISE(Floats, load_part(p + i * kWidth)); }
inline Ints load(const int8_t* p) { return BYHEART_LANEWISE(Ints, load_part(p + i * kWidth)); }

inline Floats load(const Brain* p) {
  using Words = uint16_t __attribute__((vector_size(2 * kWidth)));
  return BYHEART_LANEWISE(Floats,
                          FloatPart(__builtin_convertvector(load_register<Words>(p + i * kWidth), UnsignedPart) << 16));
}

inline void store_part(float* p, FloatPart x) { __builtin_memcpy(p, &x, sizeof x); }
template <class T, class Lanes> inline void store(T* p, Lanes x) {
  BYHEART_UNROLLED(part, kParts)
    store_part(p + part * kWidth, x.part[part]);
}

// The next 16 of `count` values, with `filler` past the end.
inline Floats load_up_to(const float* p, int count, float filler) {
  if (count >= kLanes)
    return load(p);
  float padded[kLanes];
  for (int i = 0; i < kLanes; ++i)
    padded[i] = i < count ? p[i] : filler;
  return load(padded);
}

inline void store_up_to(float* p, int count, Floats x) {
  if (count >= kLanes)
    return store(p, x);
  float padded[kLanes];
  store(padded, x);
  for (int i = 0; i < count; ++i)
    p[i] = padded[i];
}

inline Floats to_floats(Ints x) { return BYHEART_LANEWISE(Floats, __builtin_convertvector(x.part[i], FloatPart)); }

// To nearest, ties to even, for |x| < 2^22: the sum's last place is 1.
inline Ints round(Floats x) {
  return BYHEART_LANEWISE(Ints, IntPart(UnsignedPart(x.part[i] + 0x1.8p23f) - 0x4b400000));
}

// The one tree that every sum across lanes takes.
inline float sum_lanes(Floats x) {
  float lanes[kLanes];
  store(lanes, x);
  for (int width = kLanes / 2; width > 0; width /= 2)
    for (int i = 0; i < width; ++i)
      lanes[i] += lanes[i + width];
  return lanes[0];
}

template <class T, class Lanes> inline T max_lane(Lanes x) {
  typedef T Four __attribute__((vector_size(16)));
  const auto larger = [](auto a, auto b) { return a > b ? a : b; };
  // Whole registers first, or the compiler takes them apart through memory.
  if constexpr (kParts == 2)
    x.part[0] = larger(x.part[0], x.part[1]);
  Four fours[kParts == 2 ? 2 : 4];
  __builtin_memcpy(fours, &x, sizeof fours);
  if constexpr (kParts != 2)
    BYHEART_UNROLLED(i, 2)
      fours[i] = larger(fours[i], fours[i + 2]);
  const Four four = larger(fours[0], fours[1]);
  return larger(larger(four[0], four[1]), larger(four[2], four[3]));
}

// Within 2 units in the last place. It is exactly 0 below -60, which keeps masked positions out of
// attention's sums, and subnormals, which are slow, out of everything.
inline Floats exp(Floats x) {
  const Floats bounded = min(max(x, splat(-61.f)), splat(88.f));
  const Ints twos = round(bounded * splat(1.44269504f));
  const Floats n = to_floats(twos);
  const Floats rest = fma(n, splat(-1.42860677e-6f), fma(n, splat(-0.693145752f), bounded));
  constexpr float kTaylor[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f};
  Floats series = splat(1.f / 5040);
  BYHEART_UNROLLED(term, 7)
    series = fma(series, rest, splat(kTaylor[term]));
  return BYHEART_LANEWISE(Floats, FloatPart((UnsignedPart(series.part[i]) + (UnsignedPart(twos.part[i]) << 23)) &
                                            UnsignedPart(x.part[i] > -60.f)));
}

// Calls body with `count`, which is from Least to Most, as a compile-time constant.
template <int Most, int Least = 1, class Body> inline void with_constant(int count, Body body) {
  if (count == Most)
    body(std::integral_constant<int, Most>{});
  else if constexpr (Most > Least)
    with_constant<Most - 1, Least>(count, body);
}

// Calls body(first, constant size) on the fewest tiles that cover `count`. They are of nearly equal
// size, because a narrow tile has too few sums to hide the latency of its arithmetic.
// Where there are known to be several, none is under half of Most, and the narrow ones are not compiled.
template <int Most, bool Several = false, class Body> inline void for_each_tile(int count, Body body) {
  for (int tiles = (count + Most - 1) / Most, first = 0; tiles > 0; --tiles) {
    const int size = count - first >= tiles * Most ? Most : (count - first) / tiles;
    with_constant<Most, Several ? (Most + 1) / 2 : 1>(size, [&](auto constant) { body(first, constant); });
    first += size;
  }
}

}  // namespace byheart::BYHEART_ISA
