// One panel of weights times many tokens, with an instruction that multiplies two rows by two tokens.
//
// Its result is a square, where multiply.h has four rows of one token. So 256 columns are arranged once for
// all the tokens, and each pair of tokens keeps its sums in squares to the end. The arithmetic is multiply.h's.
//
//   lanes of square s:   token 0, row 2s | token 0, row 2s + 1 | token 1, row 2s | token 1, row 2s + 1
#pragma once

#include "multiply.h"

namespace byheart::neon {
extern const Kernels kKernels;
}

namespace byheart::BYHEART_ISA {

constexpr int kSquares = kLanes / 2;
constexpr int kOctet = 8;  // columns in one product

// A block, with signed weights in place of codes. Formats that agree in shape share their tiles' code.
template <int Columns, int Subs, bool HasMinimum> struct ArrangedBlock {
  IntPart weights[Columns / kOctet][kSquares];
  IntPart sub_scales[Subs][kSquares], sub_minimums[kSquares];
  FloatPart scale[kSquares], minimum[kSquares];
};

template <class Format> constexpr int sub_count() {
  if constexpr (Format::kInput == InputKind::kSupers)
    return Format::kSubs;
  return 1;
}

template <class Format> using Arranged = ArrangedBlock<Format::kColumns, sub_count<Format>(), Format::kHasMinimum>;

template <class Lanes, class Part> inline void for_both_tokens(Lanes rows, Part* squares) {
  BYHEART_UNROLLED(square, kSquares)
    squares[square] = zip<8>(rows.part[square / 2], rows.part[square / 2], square % 2);
}

// quad_of(0 or 1, part) gives the two halves of an octet.
template <class QuadOf> inline void join_quads(QuadOf quad_of, IntPart* octet) {
  BYHEART_UNROLLED(part, kParts) {
    const IntPart first = quad_of(0, part), second = quad_of(1, part);
    BYHEART_UNROLLED(half, 2)
      octet[2 * part + half] = zip<4>(first, second, half);
  }
}

template <class Format>
[[gnu::flatten, gnu::noinline]] void arrange(const Block<Format>& __restrict w, Arranged<Format>& __restrict out) {
  constexpr int kGroups = Format::kColumns / kGroup;
#pragma GCC unroll 1
  for (int group = 0; group < kGroups; ++group) {
    prefetch<sizeof w / kGroups>(reinterpret_cast<const char*>(&w) + group * (sizeof w / kGroups) + kPrefetchBytes);
    BYHEART_UNROLLED(octet, kGroup / kOctet) {
      const auto quad_of = [&](int quad, int part) {
        return subtract_from_bytes(unpack<Format>(w.codes[group], 2 * octet + quad, part), Format::kZero);
      };
      join_quads(quad_of, out.weights[group * (kGroup / kOctet) + octet]);
    }
  }
  for_both_tokens(load(w.scale), out.scale);
  if constexpr (Format::kHasMinimum)
    for_both_tokens(load(w.minimum), out.minimum);
  if constexpr (Format::kInput == InputKind::kSupers) {
    for (int pair = 0; pair < Format::kSubs / 2; ++pair)
      BYHEART_UNROLLED(which, 2)
        for_both_tokens(multipliers_from(load_pairs(w.sub_scale, pair), which), out.sub_scales[2 * pair + which]);
    if constexpr (Format::kHasMinimum) {
      const auto quad_of = [&](int quad, int part) {
        const auto* pairs = w.sub_minimum.pairs + 2 * quad;
        const int row = part / 2 * 8;
        return zip<2>(load_register<IntPart>(pairs[0][row]), load_register<IntPart>(pairs[1][row]), part % 2);
      };
      join_quads(quad_of, out.sub_minimums);
    }
  }
}

inline FloatPart for_both_rows(float first, float second) { return FloatPart{first, first, second, second}; }
inline FloatPart to_floats(IntPart x) { return __builtin_convertvector(x, FloatPart); }

template <int Columns>
inline void find_dots(const IntPart (*octets)[kSquares], const int8_t* first, const int8_t* second, IntPart* dots) {
  BYHEART_UNROLLED(octet, Columns / kOctet) {
    const int at = octet / 2 * 16;
    const IntPart x = zip<8>(load_register<IntPart>(first + at), load_register<IntPart>(second + at), octet % 2);
    BYHEART_UNROLLED(square, kSquares)
      dots[square] = add_square(octet ? dots[square] : zeros(), x, octets[octet][square]);
  }
}

template <bool HasMinimum>
inline void add_block(const ArrangedBlock<kGroup, 1, HasMinimum>& w, const GroupInput& a, const GroupInput& b,
                      FloatPart* totals) {
  IntPart dots[kSquares];
  find_dots<kGroup>(w.weights, a.values, b.values, dots);
  const FloatPart scales = for_both_rows(a.scale, b.scale);
  BYHEART_UNROLLED(square, kSquares) {
    totals[square] = fma(to_floats(dots[square]), w.scale[square] * scales, totals[square]);
    if constexpr (HasMinimum)
      totals[square] = fma(w.minimum[square], scales * for_both_rows(float(a.sum), float(b.sum)), totals[square]);
  }
}

template <int Subs, bool HasMinimum>
inline void add_block(const ArrangedBlock<kSuper, Subs, HasMinimum>& w, const SuperInput& a, const SuperInput& b,
                      FloatPart* totals) {
  constexpr int kColumns = kSuper / Subs;
  IntPart sums[kSquares] = {};
#pragma GCC unroll 1
  for (int sub = 0; sub < Subs; ++sub) {
    IntPart dots[kSquares];
    find_dots<kColumns>(w.weights + sub * (kColumns / kOctet), a.values + sub * kColumns, b.values + sub * kColumns,
                        dots);
    BYHEART_UNROLLED(square, kSquares)
      sums[square] += dots[square] * w.sub_scales[sub][square];
  }
  const IntPart first = load_register<IntPart>(a.sums_of_32), second = load_register<IntPart>(b.sums_of_32);
  BYHEART_UNROLLED(square, kSquares) {
    FloatPart value = to_floats(sums[square]) * w.scale[square];
    if constexpr (HasMinimum) {
      const IntPart high = add_square(zeros(), high_bits(first, second), w.sub_minimums[square]);
      const IntPart weighed = add_square(high * 128, low_bits(first, second), w.sub_minimums[square]);
      value = fma(-to_floats(weighed), w.minimum[square], value);
    }
    totals[square] = fma(value, for_both_rows(a.scale, b.scale), totals[square]);
  }
}

template <class Weights, class Input>
[[gnu::flatten, gnu::noinline]] void add_squares(const Weights* w, int blocks, const Input* first, const Input* second,
                                                 size_t stride, FloatPart* tile) {
  FloatPart totals[kSquares];
  BYHEART_UNROLLED(square, kSquares)
    totals[square] = tile[square];
  for (int block = 0; block < blocks; ++block)
    add_block(w[block], first[block * stride], second[block * stride], totals);
  BYHEART_UNROLLED(square, kSquares)
    tile[square] = totals[square];
}

template <class Format> constexpr int index_of() {
#define BYHEART_IS(Other) std::is_same_v<Format, Other>,
  constexpr bool kMatches[] = {BYHEART_FORMATS(BYHEART_IS)};
#undef BYHEART_IS
  int index = 0;
  while (!kMatches[index])
    ++index;
  return index;
}

template <class Format>
void multiply_squares(const void* panel, int columns, Tokens tokens, float* out, size_t out_stride) {
  constexpr int kIndex = index_of<Format>();
  if (tokens.count <= kTile)  // too few to repay the arranging
    return neon::kKernels.multiply[kIndex](panel, columns, tokens, out, out_stride);
  const auto* w = static_cast<const Block<Format>*>(panel);
  const auto* x = static_cast<const typename Block<Format>::Input*>(tokens.first);
  constexpr int kStep = kSuper / Format::kColumns;
  Arranged<Format> arranged[kStep];
  FloatPart totals[kMaxProductTokens / 2][kSquares];
  __builtin_memset(totals, 0, (tokens.count + 1) / 2 * sizeof *totals);
  for (int blocks = columns / Format::kColumns; blocks > 0; blocks -= kStep, x += kStep * tokens.stride) {
    const int step = lesser(kStep, blocks);
    for (int block = 0; block < step; ++block)
      arrange(*w++, arranged[block]);
    for (int token = 0; token < tokens.count; token += 2)  // an odd last token is paired with itself
      add_squares(arranged, step, x + token, x + lesser(token + 1, tokens.count - 1), tokens.stride, totals[token / 2]);
  }
  for (int token = 0; token < tokens.count; ++token) {
    const FloatPart* squares = totals[token / 2];
    store(out + token * out_stride, BYHEART_LANEWISE(Floats, zip<8>(squares[2 * i], squares[2 * i + 1], token % 2)));
  }
}

// A superblock's factors must be whole bytes, and its minimums one octet.
template <class Format>
concept FitsSquares = Format::kInput == InputKind::kGroups ||
                      (Format::kSubs > 1 && Format::kSubBits == 8 && (Format::kSubs == kOctet || !Format::kHasMinimum));

}  // namespace byheart::BYHEART_ISA
