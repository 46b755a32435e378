// How weights and activations lie in memory.
//
// A matrix is cut into panels of 16 rows, and a panel into blocks of columns. Within a block the
// row is the fastest axis, so a vector lane is an output row and no sum ever crosses lanes.
// Every value of the GGUF encoding is kept: only its place changes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "grids.h"

namespace byheart {

constexpr int kLanes = 16;   // rows in a panel, on every CPU
constexpr int kGroup = 32;   // columns in a group: eight quads of four
constexpr int kSuper = 256;  // columns in a superblock: eight groups

using Half = uint16_t;
enum class Brain : uint16_t {};  // bfloat16

// The codes of one group. A plane holds one byte for each of 16 rows and a quad's 4 columns.
template <int Bits> struct Codes {
  uint8_t planes[Bits][kLanes][4];
};

// `width` bits of a quad's code, from bit `to`, lie in a plane's bytes from bit `from`.
struct Piece {
  int plane, from, width, to;
};
struct Pieces {
  int count;
  Piece piece[3];
};

// Most quads lie whole in the low bits of a plane, so that one AND unpacks them.
constexpr Pieces pieces_of(int bits, int quad) {
  if (bits == 3) {
    if (quad < 6)
      return {1, {{quad / 2, quad % 2 * 3, 3, 0}}};
    return {2, {{quad - 6, 6, 2, 0}, {2, quad, 1, 2}}};
  }
  if (bits == 5) {
    if (quad < 5)
      return {1, {{quad, 0, 5, 0}}};
    if (quad < 7)
      return {2, {{quad - 5, 5, 3, 0}, {quad - 2, 6, 2, 3}}};
    return {3, {{2, 5, 3, 0}, {3, 5, 1, 3}, {4, 5, 1, 4}}};
  }
  if (bits == 6) {
    const int first = quad / 4 * 3;
    if (quad % 4 < 3)
      return {1, {{first + quad % 4, 0, 6, 0}}};
    return {3, {{first, 6, 2, 0}, {first + 1, 6, 2, 2}, {first + 2, 6, 2, 4}}};
  }
  return {1, {{quad * bits / 8, quad * bits % 8, bits, 0}}};
}

// A factor for each part of a superblock. Neighbours lie in pairs, the operand of a 16-bit multiply-add.
// Factors of 8 bits are signed. Those of 4 are not, and the odd pairs lie in the high nibbles.
template <int Count, int Bits> struct Factors {
  int8_t pairs[(Count * Bits / 8 + 1) / 2][kLanes][2];
};

struct Absent {};
template <bool Present, class T> struct Optional {
  using Type = T;
};
template <class T> struct Optional<false, T> {
  using Type = Absent;
};

// Activations are quantised per token to -127..127, with one scale for each block of columns.
struct GroupInput {
  int8_t values[kGroup];
  float scale;
  int32_t sum, minus_128_sums;  // the second makes up for signed weights that are read as unsigned
};

struct alignas(64) SuperInput {
  int8_t values[kSuper];
  int16_t sums_of_16[16], sums_of_32[8];
  float scale;
  int32_t sum;
  int32_t most_in_16;  // the largest sum of 16 neighbours' magnitudes, which bounds a sub-block's dot product
};

enum class InputKind { kFloats, kGroups, kSupers };

// weight = scale * (value - kZero) + minimum, where value is the code or its entry in kTable.
// Values take kValueBits: they are unsigned below 8 bits, and signed at 8.
template <int Bits, int Zero = 0, bool HasMinimum = false> struct GroupFormat {
  static constexpr InputKind kInput = InputKind::kGroups;
  static constexpr int kColumns = kGroup;
  static constexpr int kBits = Bits;
  static constexpr int kValueBits = Bits;
  static constexpr int kZero = Zero;
  static constexpr bool kHasMinimum = HasMinimum;
  static constexpr bool kHasTable = false;
  using Scale = Half;
};

// weight = scale * sub_scale * (value - kZero) - minimum * sub_minimum
template <int Bits, int SubColumns, int Zero = 0, bool HasMinimum = false> struct SuperFormat {
  static constexpr InputKind kInput = InputKind::kSupers;
  static constexpr int kColumns = kSuper;
  static constexpr int kBits = Bits;
  static constexpr int kValueBits = Bits;
  static constexpr int kZero = Zero;
  static constexpr int kSubColumns = SubColumns;
  static constexpr int kSubs = kSuper / SubColumns;
  static constexpr int kSubBits = 8;
  static constexpr bool kHasMinimum = HasMinimum;
  static constexpr bool kHasTable = false;
};

// A byte for each value. No file has this: the kernels expand a block of a GridFormat to it, in the cache.
template <int ValueBits, int SubColumns> struct ExpandedFormat : SuperFormat<8, SubColumns, 1 << (ValueBits - 1)> {
  static constexpr int kValueBits = ValueBits;
};

// weight = kUnit * scale * (2 * sub_scale + 1) * kValues[code]. A code is its level in a point of kGrid, plus 8
// for a sign bit. The points' indices are kept, since the codes themselves would take up to twice the memory.
template <const auto& TheGrid, int PointColumns, int SubColumns, class Wide, bool HasSigns = true> struct GridFormat {
  static constexpr InputKind kInput = InputKind::kSupers;
  static constexpr int kColumns = kSuper;
  static constexpr const uint32_t* kGrid = TheGrid.entries;
  static constexpr int kPointColumns = PointColumns;
  static constexpr int kPoints = kSuper / PointColumns;
  static constexpr int kSubColumns = SubColumns;
  static constexpr int kHighBits = __builtin_ctz(sizeof TheGrid / sizeof *kGrid) - 8;  // of an index
  static constexpr bool kHasSigns = HasSigns;
  using Expanded = Wide;
};

template <class Format>
concept HasGrid = requires { Format::kGrid; };

// Quantised, and read by the tiles as it is stored.
template <class Format>
concept HasCodes = Format::kInput != InputKind::kFloats && !HasGrid<Format>;

template <class T> struct FloatFormat {
  static constexpr InputKind kInput = InputKind::kFloats;
  static constexpr int kColumns = 1;
  using Value = T;
};

struct F32 : FloatFormat<float> {};
struct F16 : FloatFormat<Half> {};
struct BF16 : FloatFormat<Brain> {};
struct Q4_0 : GroupFormat<4, 8> {};
struct Q4_1 : GroupFormat<4, 0, true> {};
struct Q5_0 : GroupFormat<5, 16> {};
struct Q5_1 : GroupFormat<5, 0, true> {};
struct Q8_0 : GroupFormat<8> {};
struct Q3_K : SuperFormat<3, 16, 4> {};
struct Q4_K : SuperFormat<4, 32, 0, true> {};
struct Q5_K : SuperFormat<5, 32, 0, true> {};
struct Q6_K : SuperFormat<6, 16, 32> {};
struct TQ2_0 : SuperFormat<2, kSuper, 1> {};

struct Q2_K : SuperFormat<2, 16, 0, true> {
  static constexpr int kSubBits = 4;
};

struct IQ4_NL : GroupFormat<4> {
  static constexpr int kValueBits = 8;
  static constexpr bool kHasTable = true;
  static constexpr int8_t kTable[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
};

struct IQ4_XS : SuperFormat<4, 32> {
  static constexpr int kValueBits = 8;
  static constexpr bool kHasTable = true;
  static constexpr const int8_t* kTable = IQ4_NL::kTable;
};

struct MXFP4 : GroupFormat<4, 12> {
  static constexpr int kValueBits = 5;
  static constexpr bool kHasTable = true;
  static constexpr int8_t kTable[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
  using Scale = Brain;  // holds every power of two that the format's exponent byte can
};

// Formats that expand alike share their tiles' code, so there are only two ways.
using SevenBits = ExpandedFormat<7, 16>;
using SixBits = ExpandedFormat<6, 32>;

template <const auto& TheGrid, int SubColumns> struct Iq2Format : GridFormat<TheGrid, 8, SubColumns, SevenBits> {
  static constexpr float kUnit = 1.f / 8;
  static constexpr int8_t kValues[16] = {8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43};
};
struct IQ2_XXS : Iq2Format<kIq2XxsGrid, 32> {};
struct IQ2_XS : Iq2Format<kIq2XsGrid, 16> {};
struct IQ2_S : Iq2Format<kIq2SGrid, 16> {};

// -1, 0 or 1, with an offset of an eighth.
template <int SubColumns> struct Iq1Format : GridFormat<kIq1Grid, 8, SubColumns, SevenBits, false> {
  static constexpr float kUnit = 1.f / 8;
  static constexpr int8_t kValues[16] = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7};
};
struct IQ1_S : Iq1Format<32> {};
struct IQ1_M : Iq1Format<16> {};

struct IQ3_XXS : GridFormat<kIq3XxsGrid, 4, 32, SixBits> {
  static constexpr float kUnit = 1.f / 2;
  static constexpr int8_t kValues[16] = {2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31};
};

struct IQ3_S : GridFormat<kIq3SGrid, 4, 32, SixBits> {
  static constexpr float kUnit = 1;
  static constexpr int8_t kValues[16] = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
};

// clang-format off
#define BYHEART_FORMATS(X) \
  X(F32) X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) \
  X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_NL) X(IQ4_XS) X(MXFP4) X(TQ2_0) \
  X(Q2_K) X(Q3_K) X(IQ3_S) X(IQ3_XXS) X(IQ2_S) X(IQ2_XS) X(IQ2_XXS) X(IQ1_M) X(IQ1_S)
// clang-format on

// 16 rows by Format::kColumns.
template <class Format, InputKind = Format::kInput> struct Block;

template <class Format> struct Block<Format, InputKind::kFloats> {
  typename Format::Value values[kLanes];
};

template <class Format> struct Block<Format, InputKind::kGroups> {
  using Input = GroupInput;
  Codes<Format::kBits> codes[1];
  typename Format::Scale scale[kLanes];
  [[no_unique_address]] typename Optional<Format::kHasMinimum, Half[kLanes]>::Type minimum;
};

template <class Format> struct Block<Format, InputKind::kSupers> {
  using Input = SuperInput;
  using Subs = Factors<Format::kSubs, Format::kSubBits>;
  Codes<Format::kBits> codes[kSuper / kGroup];
  [[no_unique_address]] typename Optional<(Format::kSubs > 1), Subs>::Type sub_scale;
  [[no_unique_address]] typename Optional<Format::kHasMinimum, Subs>::Type sub_minimum;
  Half scale[kLanes];
  [[no_unique_address]] typename Optional<Format::kHasMinimum, Half[kLanes]>::Type minimum;
};

template <HasGrid Format> struct Block<Format, InputKind::kSupers> {
  using Input = SuperInput;
  // The indices, by point and then row. A byte of high_bits serves points that lie kHighBytes apart.
  static constexpr int kHighBytes = Format::kPoints * Format::kHighBits / 8;
  uint8_t low_bits[Format::kPoints * kLanes];
  [[no_unique_address]]
  typename Optional<(kHighBytes > 0), uint8_t[kHighBytes ? kHighBytes * kLanes : 1]>::Type high_bits;
  [[no_unique_address]] typename Optional<Format::kHasSigns, Codes<1>[kSuper / kGroup]>::Type signs;
  Factors<kSuper / Format::kSubColumns, 4> sub_scale;
  Half scale[kLanes];
};

}  // namespace byheart
