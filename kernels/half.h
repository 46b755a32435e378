// 16-bit floats in plain C++, with the same results as the conversion instructions.
#pragma once

#include <bit>

#include "weights.h"

namespace byheart {

inline float widen(float x) { return x; }
inline float widen(Brain x) { return std::bit_cast<float>(uint32_t(x) << 16); }

inline float widen(Half x) {
  const uint32_t sign = uint32_t(x & 0x8000) << 16;
  const uint32_t rest = x & 0x7fff;
  const uint32_t subnormal = std::bit_cast<uint32_t>(float(int(rest)) * 0x1p-24f);
  const uint32_t normal = (rest << 13) + ((rest >= 0x7c00 ? 224u : 112u) << 23);
  return std::bit_cast<float>(sign | (rest < 0x400 ? subnormal : normal));
}

// To nearest, ties to even. |x| must be at most 65504.
inline Half to_half(float x) {
  const uint32_t bits = std::bit_cast<uint32_t>(x);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t rest = bits & 0x7fffffff;
  // Adding a half makes the float unit round at a subnormal's last place.
  if (rest < 113u << 23)
    return Half(sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5f) & 0x7ff));
  return Half(sign | (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}

}  // namespace byheart
