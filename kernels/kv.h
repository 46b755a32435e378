// How keys and values lie in memory: [block][layer][head][keys, then values].
//
// Keys are stored transposed, so that a vector lane is a position; for values it is a dimension.
// With D the head's size rounded up to 32, each half is D * 32 numbers:
//
//           keys                                values
//   f16     Half   [D][32 positions]            Half   [32 positions][D]
//   q8_0    int8   [D][32 positions]            int8   [32 positions][D]
//   q4_0    nibble [D / 2][32 positions]        nibble [32 positions][D / 2]
//   scales  Half   [D / 32][32 positions]       Half   [D / 32][32 positions]   (after the codes)
//
// A q4_0 byte holds dimensions i and i + 16 of a group of 32, so no two positions share a byte.
#pragma once

#include "weights.h"

namespace byheart {

constexpr int kBlockTokens = 32;
// Attention is computed in spans of this many positions, counted from 0, and merged in order.
constexpr int kSpanTokens = 256;
constexpr int kSpanBlocks = kSpanTokens / kBlockTokens;
constexpr int kMaxHeadSize = 512;

enum class KvType { kF16, kQ8_0, kQ4_0 };

struct HeadLayout {
  KvType type;
  int size;
  int padded_size;    // D
  size_t code_bytes;  // of keys, or of values
  size_t half_bytes;  // the same, with their scales

  size_t bytes() const { return 2 * half_bytes; }
};

// One query's attention over some positions, before the division by `sum`.
// `padded_size` weighted sums of values follow it in memory.
struct alignas(64) Partial {
  float max, sum;
};

struct Query {
  const float* values;  // [size]
  int begin, end;       // the positions that it sees, from the span's start
  Partial* result;
};

}  // namespace byheart
