// Operations along one row of floats.
#pragma once

#include "lanes.h"

namespace byheart::BYHEART_ISA {

constexpr float kSwishLimit = 7;

inline Floats times_sigmoid(Floats factor, Floats logit) { return factor / (splat(1.f) + exp(-logit)); }

// The normal distribution's mass above x >= 0, to within 3e-7 (Abramowitz and Stegun, 26.2.17).
inline Floats normal_tail(Floats x) {
  constexpr float kTerms[] = {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f};
  const Floats t = splat(1.f) / fma(x, splat(0.2316419f), splat(1.f));
  Floats series = splat(1.330274429f);
  BYHEART_UNROLLED(term, 4)
    series = fma(series, t, splat(kTerms[term]));
  return series * t * splat(0.39894228f) * exp(x * x * splat(-0.5f));
}

inline Floats activated(Activation activation, Floats x) {
  switch (activation) {
    case Activation::kSilu:
      return times_sigmoid(x, x);
    // x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x^3))
    case Activation::kGelu:
      return times_sigmoid(x, x * fma(x * x, splat(0.0713548163f), splat(1.59576912f)));
    case Activation::kExactGelu:
      return max(x, splat(0.f)) - max(x, -x) * normal_tail(max(x, -x));
    case Activation::kTanh:
      return times_sigmoid(splat(2.f), x + x) - splat(1.f);
    case Activation::kSigmoid:
      return times_sigmoid(splat(1.f), x);
    case Activation::kClampedSwish:
      x = min(splat(kSwishLimit), x);
      return times_sigmoid(x, x * splat(1.702f));
  }
  __builtin_unreachable();
}

[[gnu::flatten]] inline void activate(Activation activation, float* x, int count) {
  for (int i = 0; i < count; i += kLanes)
    store_up_to(x + i, count - i, activated(activation, load_up_to(x + i, count - i, 0)));
}

[[gnu::flatten]] inline void gate(Activation activation, const float* gates, const float* ups, int tokens, float* out,
                                  size_t out_stride) {
  for (int token = 0; token < tokens; ++token) {
    Floats up = load(ups + token * kLanes);
    if (activation == Activation::kClampedSwish)
      up = max(splat(-kSwishLimit), min(splat(kSwishLimit), up)) + splat(1.f);
    store(out + token * out_stride, activated(activation, load(gates + token * kLanes)) * up);
  }
}

[[gnu::flatten]] inline void rms_norm(const float* x, const float* weight, int count, float epsilon, float* out) {
  Floats squares = {};
  for (int i = 0; i < count; i += kLanes) {
    const Floats values = load_up_to(x + i, count - i, 0);
    squares = fma(values, values, squares);
  }
  const float factor = 1 / __builtin_sqrtf(sum_lanes(squares) / float(count) + epsilon);
  for (int i = 0; i < count; ++i)
    out[i] = x[i] * factor * weight[i];
}

[[gnu::flatten]] inline void layer_norm(float* x, const float* weight, const float* bias, int count, float epsilon) {
  Floats sum = {};
  for (int i = 0; i < count; i += kLanes)
    sum = sum + load_up_to(x + i, count - i, 0);
  const float mean = sum_lanes(sum) / float(count);
  for (int i = 0; i < count; ++i)
    x[i] -= mean;
  rms_norm(x, weight, count, epsilon, x);
  for (int i = 0; i < count; ++i)
    x[i] += bias[i];
}

[[gnu::flatten]] inline void convolve(const float* const* inputs, const float* weights, size_t stride, int taps,
                                      const float* bias, int count, float* out) {
  for (int i = 0; i < count; i += kLanes) {
    Floats sum = load_up_to(bias + i, count - i, 0);
    for (int tap = 0; tap < taps; ++tap)
      sum = sum + load_up_to(inputs[tap] + i, count - i, 0) * load_up_to(weights + tap * stride + i, count - i, 0);
    store_up_to(out + i, count - i, sum);
  }
}

[[gnu::flatten]] inline float max_of(const float* x, int count) {
  Floats largest = splat(-kInfinity);
  for (int i = 0; i < count; i += kLanes)
    largest = max(load_up_to(x + i, count - i, -kInfinity), largest);
  return max_lane<float>(largest);
}

[[gnu::flatten]] inline float exp_sum(const float* x, int count, float shift, float* out) {
  Floats sum = {};
  for (int i = 0; i < count; i += kLanes) {
    const Floats values = exp(load_up_to(x + i, count - i, -kInfinity) - splat(shift));
    if (out)
      store_up_to(out + i, count - i, values);
    sum = sum + values;
  }
  return sum_lanes(sum);
}

}  // namespace byheart::BYHEART_ISA
