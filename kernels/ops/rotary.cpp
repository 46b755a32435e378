#include <algorithm>

#include "../scalar_math.h"
#include "ops.h"

namespace byheart {
namespace {

// Turns the pairs (x[i * Stride], y[i * Stride]).
template <int Stride>
void turn(float* __restrict x, float* __restrict y, const float* cosines, const float* sines, int pairs) {
  for (int i = 0; i < pairs; ++i) {
    const float a = x[i * Stride];
    const float b = y[i * Stride];
    x[i * Stride] = a * cosines[i] - b * sines[i];
    y[i * Stride] = a * sines[i] + b * cosines[i];
  }
}

}  // namespace

Op rotary_angles(std::vector<double> frequencies, double magnitude, BufferPtr out) {
  const int pairs = int(frequencies.size());
  require(out->width == 2 * pairs, "the rotary table's width does not match");
  require(std::all_of(frequencies.begin(), frequencies.end(), [](double f) { return f >= 0 && f <= 1024; }),
          "a rotary frequency is out of range");
  return [=](Step& step) {
    out->resize(step.size());
    step.for_each(step.size(), [&](int row) {
      for (int i = 0; i < pairs; ++i) {
        const auto [sine, cosine] = sine_cosine(step.rows[row].position * frequencies[i]);
        out->row(row)[i] = float(cosine * magnitude);
        out->row(row)[pairs + i] = float(sine * magnitude);
      }
    });
  };
}

Op rotate(BufferPtr target, BufferPtr angles, int head_size, Pairing pairing) {
  const int pairs = angles->width / 2;
  require(head_size > 0 && head_size >= 2 * pairs && target->width % head_size == 0,
          "the rotary width does not fit a head");
  return [=](Step& step) {
    step.for_each(step.size(), [&](int row) {
      const float* cosines = angles->row(row);
      const float* sines = cosines + pairs;
      for (float *head = target->row(row), *end = head + target->width; head < end; head += head_size)
        if (pairing == Pairing::kAdjacent)
          turn<2>(head, head + 1, cosines, sines, pairs);
        else
          turn<1>(head, head + pairs, cosines, sines, pairs);
    });
  };
}

}  // namespace byheart
