// A block is encoded in two searches. The first finds the best line, value = scale * code - minimum, for each
// sub-block. The second rounds those lines to the small integers that the block stores, and tries their neighbours.
//
// A lane is a sub-block, so no sum crosses lanes. Four lanes are what every CPU has, so there is only one version.
#include "k_quants.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include "gguf_blocks.h"
#include "half.h"

namespace byheart {
namespace {

constexpr int kSideBySide = 4;
using Floats = float __attribute__((vector_size(4 * kSideBySide)));

constexpr float kLargestValue = 0x1p24f;  // so that no sum overflows
constexpr float kLargestHalf = 65504;

Floats all(float x) { return Floats{x, x, x, x}; }
#ifdef __SSE2__  // the same results, NaN included, but GCC spends four instructions on the plain form
Floats least(Floats a, Floats b) { return _mm_min_ps(a, b); }
Floats most(Floats a, Floats b) { return _mm_max_ps(a, b); }
#else
Floats least(Floats a, Floats b) { return a < b ? a : b; }
Floats most(Floats a, Floats b) { return a > b ? a : b; }
#endif
Floats magnitude(Floats x) { return most(x, -x); }
Floats inverse(Floats x) { return x != 0 ? 1 / x : all(0); }

// The nearest whole number from low to high. NaN gives low.
Floats nearest(Floats x, float low, float high) {
  constexpr float kNoFraction = 0x1.8p23f;
  return least(most(x, all(low)), all(high)) + kNoFraction - kNoFraction;
}

// Away from zero, so that the largest sub-scale stays within its bits.
Half half_covering(float x) {
  x = std::clamp(x, -kLargestHalf, kLargestHalf);
  const Half half = to_half(x);
  return Half(half + (std::abs(widen(half)) < std::abs(x)));
}

struct Line {
  Floats scale, minimum;
};

// The best line so far, in each lane.
struct Best {
  Line line{};
  Floats error = all(INFINITY);

  void offer(Line other, Floats its_error) {
    const auto is_better = its_error < error;
    line = {is_better ? other.scale : line.scale, is_better ? other.minimum : line.minimum};
    error = is_better ? its_error : error;
  }
};

template <class Format> class SubBlocks {
 public:
  static constexpr int kLength = Format::kSubColumns;
  static constexpr float kLowest = -Format::kZero, kHighest = (1 << Format::kBits) - 1 - Format::kZero;

  void load(const float* values) {
    Floats squares{}, typical;
    for (int i = 0; i < kLength; ++i) {
      const Floats x{values[i], values[kLength + i], values[2 * kLength + i], values[3 * kLength + i]};
      values_[i] = least(most(x, all(-kLargestValue)), all(kLargestValue));
      squares += values_[i] * values_[i];
    }
    for (int lane = 0; lane < kSideBySide; ++lane)
      typical[lane] = std::sqrt(squares[lane] / kLength);
    // An error in a large weight harms a model more, so plain least squares would clip too much.
    for (int i = 0; i < kLength; ++i) {
      importance_[i] = typical + magnitude(values_[i]);
      total_ += importance_[i];
      value_sum_ += importance_[i] * values_[i];
    }
  }

  // Each trial lays the codes over the values in another way, and fits a line to the codes that it gets.
  Line best_line() const {
    Floats low{}, high{};
    for (const Floats x : values_) {
      low = least(low, x);
      high = most(high, x);
    }
    Best best;
    if constexpr (Format::kHasMinimum) {
      static constexpr float kOverhangs[] = {-0.4f, -0.1f, 0.2f, 0.5f};  // of the outermost value, in codes
      for (const float below : kOverhangs)
        for (const float above : kOverhangs) {
          const Floats step = (high - low) / (kHighest + below + above);
          try_codes_of({step, -low - below * step}, best);
        }
    } else {
      const Floats peak = high > -low ? high : low;  // it goes to the negative side, which has one code more
      for (int trial = 0; trial < 12; ++trial)
        try_codes_of({peak / (kLowest - 0.4f + 0.35f * float(trial)), all(0)}, best);
    }
    return best.line;
  }

  Floats error(Line line) const {
    Floats sum{};
    each_code(line, [&](int i, Floats code) {
      const Floats miss = line.scale * code - line.minimum - values_[i];
      sum += importance_[i] * miss * miss;
    });
    return sum;
  }

  void write_codes(Line line, uint8_t* codes) const {
    each_code(line, [&](int i, Floats code) {
      for (int lane = 0; lane < kSideBySide; ++lane)
        codes[lane * kLength + i] = uint8_t(int(code[lane]) + Format::kZero);
    });
  }

 private:
  void each_code(Line line, auto use) const {
    const Floats per_step = inverse(line.scale);
    for (int i = 0; i < kLength; ++i)
      use(i, nearest((values_[i] + line.minimum) * per_step, kLowest, kHighest));
  }

  // Weighted least squares.
  void try_codes_of(Line trial, Best& best) const {
    Floats code_sum{}, square_sum{}, product_sum{};
    each_code(trial, [&](int i, Floats code) {
      const Floats weighted = importance_[i] * code;
      code_sum += weighted;
      square_sum += weighted * code;
      product_sum += weighted * values_[i];
    });
    Line line{product_sum * inverse(square_sum), all(0)};
    if constexpr (Format::kHasMinimum) {
      const Floats spread = total_ * square_sum - code_sum * code_sum;
      const auto codes_differ = spread > total_ * total_ * 0x1p-8f;
      const Floats slope = codes_differ ? (total_ * product_sum - code_sum * value_sum_) / spread : all(0);
      const Floats minimum = (slope * code_sum - value_sum_) / total_;
      const auto can_be_stored = minimum > 0;
      line = {can_be_stored ? slope : line.scale, can_be_stored ? minimum : all(0)};
    }
    best.offer(line, line.minimum * value_sum_ - line.scale * product_sum);  // less a term that all trials share
  }

  Floats values_[kLength], importance_[kLength];
  Floats total_{}, value_sum_{};  // of the importances, and of the values times them
};

template <class Format> Fields fit(const float* values) {
  constexpr int kSets = Format::kSubs / kSideBySide, kSetColumns = kSuper / kSets;
  // Sub-scales have six bits beside a minimum, and otherwise eight with a sign.
  constexpr float kLow = Format::kHasMinimum ? 0 : -128, kHigh = Format::kHasMinimum ? 63 : 127;
  constexpr int kMinimumReach = Format::kHasMinimum ? 1 : 0;

  SubBlocks<Format> sets[kSets];
  Line lines[kSets];
  float top_scale = 0, top_minimum = 0;
  for (int set = 0; set < kSets; ++set) {
    sets[set].load(values + set * kSetColumns);
    lines[set] = sets[set].best_line();
    for (int lane = 0; lane < kSideBySide; ++lane) {
      if (std::abs(lines[set].scale[lane]) > std::abs(top_scale))
        top_scale = lines[set].scale[lane];
      top_minimum = std::max(top_minimum, float(lines[set].minimum[lane]));
    }
  }

  Fields out;
  out.scale = half_covering(top_scale / (Format::kHasMinimum ? kHigh : kLow));
  out.minimum = half_covering(top_minimum / kHigh);
  const Line unit{all(widen(out.scale)), all(widen(out.minimum))};
  const auto in_units = [&](Line counts) { return Line{counts.scale * unit.scale, counts.minimum * unit.minimum}; };
  for (int set = 0; set < kSets; ++set) {
    const Floats scale = lines[set].scale * inverse(unit.scale), minimum = lines[set].minimum * inverse(unit.minimum);
    Best best;
    for (int up = -1; up <= 1; ++up)
      for (int down = -kMinimumReach; down <= kMinimumReach; ++down) {
        const Line counts{nearest(scale + float(up), kLow, kHigh), nearest(minimum + float(down), 0, kHigh)};
        best.offer(counts, sets[set].error(in_units(counts)));
      }
    sets[set].write_codes(in_units(best.line), out.codes + set * kSetColumns);
    for (int lane = 0; lane < kSideBySide; ++lane) {
      out.sub_scale[set * kSideBySide + lane] = int8_t(best.line.scale[lane]);
      out.sub_minimum[set * kSideBySide + lane] = int8_t(best.line.minimum[lane]);
    }
  }
  return out;
}

// The rest undoes `parse` in gguf_blocks.h. This takes `Width` bits of each code, from bit `From`.
template <int Width, int From = 0> void gather(const uint8_t* codes, int count, uint8_t* bytes) {
  std::fill_n(bytes, count, 0);
  for (int shift = 0; shift < 8; shift += Width)
    for (int i = 0; i < count; ++i)
      bytes[i] |= (*codes++ >> From & ((1 << Width) - 1)) << shift;
}

void write_k_header(const Fields& fields, uint8_t* bytes) {
  std::memcpy(bytes, &fields.scale, 2);
  std::memcpy(bytes + 2, &fields.minimum, 2);
  for (int i = 0; i < 4; ++i) {
    const int late_scale = fields.sub_scale[i + 4], late_minimum = fields.sub_minimum[i + 4];
    bytes[4 + i] = uint8_t(fields.sub_scale[i] + late_scale / 16 * 64);
    bytes[8 + i] = uint8_t(fields.sub_minimum[i] + late_minimum / 16 * 64);
    bytes[12 + i] = uint8_t(late_scale % 16 + late_minimum % 16 * 16);
  }
}

void write(Q4_K, const Fields& fields, uint8_t* bytes) {
  write_k_header(fields, bytes);
  for (int i = 0; i < 4; ++i)
    gather<4>(fields.codes + 64 * i, 32, bytes + 16 + 32 * i);
}

void write(Q5_K, const Fields& fields, uint8_t* bytes) {
  write_k_header(fields, bytes);
  gather<1, 4>(fields.codes, 32, bytes + 16);
  for (int i = 0; i < 4; ++i)
    gather<4>(fields.codes + 64 * i, 32, bytes + 48 + 32 * i);
}

void write(Q6_K, const Fields& fields, uint8_t* bytes) {
  for (int i = 0; i < 2; ++i) {
    gather<4>(fields.codes + 128 * i, 64, bytes + 64 * i);
    gather<2, 4>(fields.codes + 128 * i, 32, bytes + 128 + 32 * i);
  }
  std::memcpy(bytes + 192, fields.sub_scale, 16);
  std::memcpy(bytes + 208, &fields.scale, 2);
}

template <class Format> KQuant k_quant_of() {
  return {source_bytes(Format{}), [](const float* values, size_t blocks, uint8_t* out) {
            for (size_t block = 0; block < blocks; ++block)
              write(Format{}, fit<Format>(values + block * kSuper), out + block * source_bytes(Format{}));
          }};
}

}  // namespace

KQuant k_quant(std::string_view name) {
  if (name == "Q4_K")
    return k_quant_of<Q4_K>();
  if (name == "Q5_K")
    return k_quant_of<Q5_K>();
  if (name == "Q6_K")
    return k_quant_of<Q6_K>();
  throw std::invalid_argument("only Q4_K, Q5_K and Q6_K are encoded here");
}

}  // namespace byheart
