// Sine, cosine and logarithm from + - * / alone, because libm's last bit differs between systems.
#pragma once

#include <bit>
#include <cstdint>

namespace byheart {

struct SineCosine {
  double sine, cosine;
};

// For 0 <= x < 2^24; the error is below 1e-9, far under a float's.
inline SineCosine sine_cosine(double x) {
  constexpr double kQuarterTurn = 1.5707963267948966;
  const int64_t quarters = int64_t(x / kQuarterTurn + 0.5);
  const double rest = x - double(quarters) * kQuarterTurn;
  const double square = rest * rest;
  double sine = 1;
  double cosine = 1;
  for (int n = 14; n > 0; n -= 2) {
    sine = 1 - sine * square * (1.0 / (n * (n + 1)));
    cosine = 1 - cosine * square * (1.0 / (n * (n - 1)));
  }
  sine *= rest;
  const SineCosine turned = quarters & 1 ? SineCosine{cosine, -sine} : SineCosine{sine, cosine};
  return quarters & 2 ? SineCosine{-turned.sine, -turned.cosine} : turned;
}

// For normal x > 0. With x = m * 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
inline double logarithm(double x) {
  const uint64_t bits = std::bit_cast<uint64_t>(x);
  int exponent = int(bits >> 52) - 1023;
  double mantissa = std::bit_cast<double>((bits & ((1ull << 52) - 1)) | 1023ull << 52);
  if (mantissa > 1.4142135623730951) {
    mantissa /= 2;
    ++exponent;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1);
  const double square = ratio * ratio;
  double series = 0;
  for (int n = 17; n > 0; n -= 2)
    series = series * square + 1.0 / n;
  return 2 * ratio * series + exponent * 0.6931471805599453;
}

}  // namespace byheart
