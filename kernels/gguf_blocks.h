// One block of each GGUF weight type, taken apart into its fields.
#pragma once

#include <bit>
#include <cstring>

#include "weights.h"

namespace byheart {

struct Fields {
  uint8_t codes[kSuper];  // in column order
  int8_t sub_scale[16], sub_minimum[16];
  uint16_t scale, minimum;
};

struct GridFields {
  uint16_t points[kSuper / 4];  // their indices
  uint8_t signs[kSuper];        // 1 for a negative weight
  uint8_t sub_scale[16];
  uint16_t scale;
};

template <class T> T read(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// GGUF's usual packing: `count` bytes give count * 8 / Width codes, the lowest bits' run first.
template <int Width> void spread(const uint8_t* bytes, int count, uint8_t* codes) {
  for (int shift = 0; shift < 8; shift += Width)
    for (int i = 0; i < count; ++i)
      *codes++ = bytes[i] >> shift & ((1 << Width) - 1);
}

// The same, for the bits above the lowest `Low`.
template <int Width, int Low = 4> void spread_high(const uint8_t* bytes, int count, uint8_t* codes) {
  for (int shift = 0; shift < 8; shift += Width)
    for (int i = 0; i < count; ++i)
      *codes++ |= (bytes[i] >> shift & ((1 << Width) - 1)) << Low;
}

inline void parse_five_bits(const uint8_t* bytes, Fields& out) {
  spread<4>(bytes + 4, 16, out.codes);
  for (int i = 0; i < 4; ++i)
    spread_high<1>(bytes + i, 1, out.codes + 8 * i);
}

// Two halves, then eight scales and eight minima of 6 bits in 12 bytes.
inline void parse_k_header(const uint8_t* bytes, Fields& out) {
  out.scale = read<Half>(bytes);
  out.minimum = read<Half>(bytes + 2);
  for (int i = 0; i < 4; ++i) {
    const int scale = bytes[4 + i];
    const int minimum = bytes[8 + i];
    const int late = bytes[12 + i];
    out.sub_scale[i] = int8_t(scale % 64);
    out.sub_scale[i + 4] = int8_t(scale / 64 * 16 + late % 16);
    out.sub_minimum[i] = int8_t(minimum % 64);
    out.sub_minimum[i + 4] = int8_t(minimum / 64 * 16 + late / 16);
  }
}

template <class T> constexpr size_t source_bytes(FloatFormat<T>) { return sizeof(T); }

constexpr size_t source_bytes(Q4_0) { return 18; }
inline void parse(Q4_0, const uint8_t* bytes, Fields& out) {
  out.scale = read<Half>(bytes);
  spread<4>(bytes + 2, 16, out.codes);
}

constexpr size_t source_bytes(Q4_1) { return 20; }
inline void parse(Q4_1, const uint8_t* bytes, Fields& out) {
  out.scale = read<Half>(bytes);
  out.minimum = read<Half>(bytes + 2);
  spread<4>(bytes + 4, 16, out.codes);
}

constexpr size_t source_bytes(Q5_0) { return 22; }
inline void parse(Q5_0, const uint8_t* bytes, Fields& out) {
  out.scale = read<Half>(bytes);
  parse_five_bits(bytes + 2, out);
}

constexpr size_t source_bytes(Q5_1) { return 24; }
inline void parse(Q5_1, const uint8_t* bytes, Fields& out) {
  out.scale = read<Half>(bytes);
  out.minimum = read<Half>(bytes + 2);
  parse_five_bits(bytes + 4, out);
}

constexpr size_t source_bytes(Q8_0) { return 34; }
inline void parse(Q8_0, const uint8_t* bytes, Fields& out) {
  out.scale = read<Half>(bytes);
  std::memcpy(out.codes, bytes + 2, kGroup);
}

constexpr size_t source_bytes(IQ4_NL) { return 18; }
inline void parse(IQ4_NL, const uint8_t* bytes, Fields& out) { parse(Q4_0{}, bytes, out); }

constexpr size_t source_bytes(MXFP4) { return 17; }
inline void parse(MXFP4, const uint8_t* bytes, Fields& out) {
  const int exponent = bytes[0];  // the scale is 2^(exponent - 128), here as a bfloat16
  out.scale = uint16_t(exponent < 2 ? 0x20 << exponent : (exponent - 1) << 7);
  spread<4>(bytes + 1, 16, out.codes);
}

constexpr size_t source_bytes(Q2_K) { return 84; }
inline void parse(Q2_K, const uint8_t* bytes, Fields& out) {
  for (int i = 0; i < 16; ++i) {
    out.sub_scale[i] = int8_t(bytes[i] % 16);
    out.sub_minimum[i] = int8_t(bytes[i] / 16);
  }
  for (int i = 0; i < 2; ++i)
    spread<2>(bytes + 16 + 32 * i, 32, out.codes + 128 * i);
  out.scale = read<Half>(bytes + 80);
  out.minimum = read<Half>(bytes + 82);
}

constexpr size_t source_bytes(Q3_K) { return 110; }
inline void parse(Q3_K, const uint8_t* bytes, Fields& out) {
  for (int i = 0; i < 2; ++i)
    spread<2>(bytes + 32 + 32 * i, 32, out.codes + 128 * i);
  spread_high<1, 2>(bytes, 32, out.codes);
  uint8_t sub_scale[16];
  spread<4>(bytes + 96, 8, sub_scale);
  spread_high<2>(bytes + 104, 4, sub_scale);
  for (int i = 0; i < 16; ++i)
    out.sub_scale[i] = int8_t(sub_scale[i] - 32);
  out.scale = read<Half>(bytes + 108);
}

constexpr size_t source_bytes(Q4_K) { return 144; }
inline void parse(Q4_K, const uint8_t* bytes, Fields& out) {
  parse_k_header(bytes, out);
  for (int i = 0; i < 4; ++i)
    spread<4>(bytes + 16 + 32 * i, 32, out.codes + 64 * i);
}

constexpr size_t source_bytes(Q5_K) { return 176; }
inline void parse(Q5_K, const uint8_t* bytes, Fields& out) {
  parse_k_header(bytes, out);
  for (int i = 0; i < 4; ++i)
    spread<4>(bytes + 48 + 32 * i, 32, out.codes + 64 * i);
  spread_high<1>(bytes + 16, 32, out.codes);
}

constexpr size_t source_bytes(Q6_K) { return 210; }
inline void parse(Q6_K, const uint8_t* bytes, Fields& out) {
  for (int i = 0; i < 2; ++i) {
    spread<4>(bytes + 64 * i, 64, out.codes + 128 * i);
    spread_high<2>(bytes + 128 + 32 * i, 32, out.codes + 128 * i);
  }
  std::memcpy(out.sub_scale, bytes + 192, 16);
  out.scale = read<Half>(bytes + 208);
}

constexpr size_t source_bytes(IQ4_XS) { return 136; }
inline void parse(IQ4_XS, const uint8_t* bytes, Fields& out) {
  out.scale = read<Half>(bytes);
  const uint32_t high = read<uint16_t>(bytes + 2);
  const uint32_t low = read<uint32_t>(bytes + 4);
  for (int i = 0; i < 8; ++i) {
    out.sub_scale[i] = int8_t((high >> 2 * i & 3) * 16 + (low >> 4 * i & 15) - 32);
    spread<4>(bytes + 8 + 16 * i, 16, out.codes + 32 * i);
  }
}

constexpr size_t source_bytes(TQ2_0) { return 66; }
inline void parse(TQ2_0, const uint8_t* bytes, Fields& out) {
  for (int i = 0; i < 2; ++i)
    spread<2>(bytes + 32 * i, 32, out.codes + 128 * i);
  out.scale = read<Half>(bytes + 64);
}

// Field `index` of those that lie side by side from the lowest bit on.
template <int Width> int field(const uint8_t* bytes, int index) {
  return bytes[index * Width / 8] >> index * Width % 8 & ((1 << Width) - 1);
}

// Seven signs are stored, and the eighth makes their parity even.
inline void spread_signs(uint32_t bits, uint8_t* signs) {
  const uint8_t eight = uint8_t(bits % 128 + std::popcount(bits % 128) % 2 * 128);
  spread<1>(&eight, 1, signs);
}

// A word with a group's signs. Returns the sub-scale in its last four bits.
inline uint8_t parse_group_signs(const uint8_t* bytes, uint8_t* signs) {
  const uint32_t word = read<uint32_t>(bytes);
  for (int i = 0; i < 4; ++i)
    spread_signs(word >> 7 * i, signs + 8 * i);
  return uint8_t(word >> 28);
}

constexpr size_t source_bytes(IQ3_S) { return 110; }
inline void parse(IQ3_S, const uint8_t* bytes, GridFields& out) {
  out.scale = read<Half>(bytes);
  for (int i = 0; i < 64; ++i)
    out.points[i] = uint16_t(bytes[2 + i] | field<1>(bytes + 66, i) << 8);
  for (int i = 0; i < 32; ++i)
    spread<1>(bytes + 74 + i, 1, out.signs + 8 * i);
  for (int i = 0; i < 8; ++i)
    out.sub_scale[i] = uint8_t(field<4>(bytes + 106, i));
}

constexpr size_t source_bytes(IQ3_XXS) { return 98; }
inline void parse(IQ3_XXS, const uint8_t* bytes, GridFields& out) {
  out.scale = read<Half>(bytes);
  for (int i = 0; i < 64; ++i)
    out.points[i] = bytes[2 + i];
  for (int i = 0; i < 8; ++i)
    out.sub_scale[i] = parse_group_signs(bytes + 66 + 4 * i, out.signs + kGroup * i);
}

constexpr size_t source_bytes(IQ2_S) { return 82; }
inline void parse(IQ2_S, const uint8_t* bytes, GridFields& out) {
  out.scale = read<Half>(bytes);
  for (int i = 0; i < 32; ++i) {
    out.points[i] = uint16_t(bytes[2 + i] | field<2>(bytes + 66, i) << 8);
    spread<1>(bytes + 34 + i, 1, out.signs + 8 * i);
  }
  for (int i = 0; i < 16; ++i)
    out.sub_scale[i] = uint8_t(field<4>(bytes + 74, i));
}

constexpr size_t source_bytes(IQ2_XS) { return 74; }
inline void parse(IQ2_XS, const uint8_t* bytes, GridFields& out) {
  out.scale = read<Half>(bytes);
  for (int i = 0; i < 32; ++i) {
    const uint16_t word = read<uint16_t>(bytes + 2 + 2 * i);
    out.points[i] = word % 512;
    spread_signs(word / 512, out.signs + 8 * i);
  }
  for (int i = 0; i < 16; ++i)
    out.sub_scale[i] = uint8_t(field<4>(bytes + 66, i));
}

constexpr size_t source_bytes(IQ2_XXS) { return 66; }
inline void parse(IQ2_XXS, const uint8_t* bytes, GridFields& out) {
  out.scale = read<Half>(bytes);
  for (int i = 0; i < 32; ++i)
    out.points[i] = bytes[2 + i / 4 * 8 + i % 4];
  for (int i = 0; i < 8; ++i)
    out.sub_scale[i] = parse_group_signs(bytes + 6 + 8 * i, out.signs + kGroup * i);
}

// In both IQ1 types, the sign of a point's offset becomes bit 11 of its index.
constexpr size_t source_bytes(IQ1_M) { return 56; }
inline void parse(IQ1_M, const uint8_t* bytes, GridFields& out) {
  for (int i = 0; i < 32; ++i)
    out.points[i] = uint16_t(bytes[i] | field<4>(bytes + 32, i) << 8);
  out.scale = 0;
  for (int i = 0; i < 4; ++i) {
    const uint16_t word = read<uint16_t>(bytes + 48 + 2 * i);
    for (int sub = 0; sub < 4; ++sub)
      out.sub_scale[4 * i + sub] = word >> 3 * sub & 7;
    out.scale |= uint16_t(word >> 12 << 4 * i);
  }
}

constexpr size_t source_bytes(IQ1_S) { return 50; }
inline void parse(IQ1_S, const uint8_t* bytes, GridFields& out) {
  out.scale = read<Half>(bytes);
  for (int i = 0; i < 8; ++i) {
    const uint16_t word = read<uint16_t>(bytes + 34 + 2 * i);
    for (int point = 0; point < 4; ++point)
      out.points[4 * i + point] = uint16_t(bytes[2 + 4 * i + point] | (word >> 3 * point & 7) << 8 | word >> 15 << 11);
    out.sub_scale[i] = word >> 12 & 7;
  }
}

}  // namespace byheart
