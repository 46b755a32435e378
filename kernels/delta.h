// The gated delta rule. A head's state S has a row for each dimension of a key, and a column for each of a
// value. Each token takes it one step further:
//
//   S   = decay * S
//   S   = S + key x (rate * (value - key . S))
//   out = query . S
//
// Columns never mix, so they are the lanes. A state lies in strips, [strip][key size][kStripColumns], and a
// strip stays in the first-level cache while the tokens pass. They pass one at a time, so the bits do not
// depend on where a prompt is cut.
#pragma once

#include "weights.h"

namespace byheart {

constexpr int kStripColumns = 2 * kLanes;
constexpr int kMaxKeySize = 256;

// What some consecutive tokens bring to one strip. Each pointer is for the first token.
struct DeltaTokens {
  const float *query, *key, *value;
  const float *decay, *rate;
  float* out;
  size_t qkv_stride, gate_stride, out_stride;
  int count, key_size;
  int columns;  // of the strip's, those that the head has
};

}  // namespace byheart
