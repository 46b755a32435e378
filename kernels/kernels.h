// The loops that are compiled once for each instruction set. All sets give the same bits.
#pragma once

#include "delta.h"
#include "kv.h"
#include "weights.h"

namespace byheart {

// Part of every fingerprint and cache key. Raise it with any change to a golden hash.
constexpr int kNumericsVersion = 1;

constexpr int kMaxProductTokens = 64;
constexpr int kMaxQueries = 48;

// kGelu is the tanh form. kClampedSwish is gpt-oss's, which as a gate also clamps the other factor and adds 1.
enum class Activation { kSilu, kGelu, kExactGelu, kTanh, kSigmoid, kClampedSwish };

#define BYHEART_COUNT(Format) +1
constexpr int kFormatCount = 0 BYHEART_FORMATS(BYHEART_COUNT);
#undef BYHEART_COUNT

// Consecutive tokens' activations. Quantised: [block][stride] of GroupInput or SuperInput.
// Floats: [token][stride].
struct Tokens {
  const void* first;
  size_t stride;
  int count;
};

using Multiply = void (*)(const void* panel, int columns, Tokens x, float* out, size_t out_stride);

constexpr int kMaxStreams = 4;
constexpr int kMaxStreamTokens = 2;  // with more, the arithmetic takes longer than the reading
constexpr int kWidePanels = 3;

// Panels of one matrix, `stride` bytes apart.
struct Panels {
  const void* first;
  size_t stride;
  int count;
};
// first[panel * panel_stride + token * token_stride + row]
struct Results {
  float* first;
  size_t panel_stride, token_stride;
};
using MultiplyPanels = void (*)(const Panels&, int columns, const Tokens& x, const Results&);

struct AttentionScratch {
  static constexpr int kStride = kMaxHeadSize + kLanes;  // off a power of two, to spread over the cache's sets
  static_assert(kStride >= kSpanTokens);
  alignas(64) float queries[kMaxQueries][kStride], scores[kMaxQueries][kStride], sums[kMaxQueries][kStride];
  alignas(64) float block[kBlockTokens * kMaxHeadSize];
};

struct Kernels {
  // Block i of one token goes to out[i * stride].
  void (*quantize_groups)(const float* x, int columns, GroupInput* out, size_t stride);
  void (*quantize_supers)(const float* x, int columns, SuperInput* out, size_t stride);
  // out[token * out_stride + row], for one panel and up to kMaxProductTokens. By format.
  Multiply multiply[kFormatCount];
  // For up to kMaxStreams panels and kMaxStreamTokens tokens. By format, and null for some.
  MultiplyPanels multiply_streams[kFormatCount];
  // For up to kWidePanels panels, and from 3 to kMaxProductTokens tokens. Null in most instruction sets.
  MultiplyPanels multiply_wide[kFormatCount];
  // out[token * out_stride + row] = activation(gate[token][row]) * up[token][row]
  void (*gate)(Activation, const float* gate, const float* up, int tokens, float* out, size_t out_stride);
  void (*activate)(Activation, float* x, int count);
  void (*rms_norm)(const float* x, const float* weight, int count, float epsilon, float* out);
  void (*layer_norm)(float* x, const float* weight, const float* bias, int count, float epsilon);

  void (*store_kv)(const HeadLayout&, const float* key, const float* value, int position, uint8_t* head);
  // heads: one head in each of the span's blocks. upcoming: the same for the next call, to prefetch.
  void (*attend)(const HeadLayout&, const uint8_t* const* heads, const uint8_t* const* upcoming, const Query* queries,
                 int count, float scale, AttentionScratch&);
  void (*merge)(const HeadLayout&, const Partial* next, Partial* total);

  // out[i] = bias[i] + the sum over the taps of inputs[tap][i] * weights[tap * stride + i]
  void (*convolve)(const float* const* inputs, const float* weights, size_t stride, int taps, const float* bias,
                   int count, float* out);
  void (*delta_rule)(const DeltaTokens&, const float* strip_before, float* strip_after);

  float (*max)(const float* x, int count);
  // out[i] = exp(x[i] - shift), unless out is null. Returns their sum.
  float (*exp_sum)(const float* x, int count, float shift, float* out);

  // Touches each cache line once, in 1 to 4 streams.
  void (*read_lines)(const char* memory, size_t bytes, int streams);
  // Returns how many products of 8-bit numbers it made, all in registers.
  double (*make_products)(long rounds);
};

// An instruction set that adds only better integer products to another, whose other kernels it keeps.
struct Variant {
  // Null for the formats that it leaves to that set.
  Multiply multiply[kFormatCount];
  MultiplyPanels multiply_streams[kFormatCount];
  double (*make_products)(long rounds);
};

}  // namespace byheart
