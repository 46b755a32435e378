// One panel of weights times some tokens.
//
// Each (row, token) adds its blocks from left to right, and a block's integer sum is exact, so its
// bits depend neither on the tile that it falls in nor on the other tokens.
#pragma once

#include "expand.h"

namespace byheart::BYHEART_ISA {

constexpr int kPrefetchBytes = 3072;  // how far ahead of the arithmetic the weights are fetched

template <int Bytes> inline void prefetch(const char* p) {
  BYHEART_UNROLLED(line, (Bytes + 63) / 64)
    __builtin_prefetch(p + 64 * line);
}

inline const char* past(const void* p, size_t bytes) { return static_cast<const char*>(p) + bytes; }

// One register of a quad's values, a byte each. Codes<8> hold them as they are.
template <class Format, int Bits> inline IntPart unpack(const Codes<Bits>& codes, int quad, int part) {
  if constexpr (Bits == 8)
    return load_register<IntPart>(codes.planes[quad][part * kWidth]);
  static constexpr Pieces kPieces[] = {pieces_of(Bits, 0), pieces_of(Bits, 1), pieces_of(Bits, 2), pieces_of(Bits, 3),
                                       pieces_of(Bits, 4), pieces_of(Bits, 5), pieces_of(Bits, 6), pieces_of(Bits, 7)};
  UnsignedPart bytes = {};
  BYHEART_UNROLLED(index, 8 % Bits ? 3 : 1) {
    const Piece& piece = kPieces[quad].piece[index];  // those past the count have no width
    bytes = add_piece(bytes, load_register<UnsignedPart>(codes.planes[piece.plane][part * kWidth]), piece);
  }
  if constexpr (Format::kHasTable)
    return look_up(Format::kTable, IntPart(bytes));
  return IntPart(bytes);
}

// The weights that add_dots takes: a group's quads, from `first` on.
template <class Format, int Bits> struct Quads {
  const Codes<Bits>& codes;
  int first;
  IntPart operator()(int quad, int part) const { return unpack<Format>(codes, first + quad, part); }
};

template <class Format> constexpr int kZeroPoint = Format::kZero + (Format::kValueBits == 8 ? kSignedBias : 0);

template <int Count, int Bits> inline Ints load_pairs(const Factors<Count, Bits>& factors, int pair) {
  const Ints pairs = BYHEART_LANEWISE(Ints, load_pairs(factors.pairs[pair * Bits / 8][i * kWidth]));
  if constexpr (Bits == 8)
    return pairs;
  return pairs >> pair % 2 * 4 & 0x000f000f;
}

inline Ints multipliers_from(Ints pairs, int which) { return BYHEART_LANEWISE(Ints, multiplier(pairs.part[i], which)); }

// The sum over a superblock's parts of a row's factor for that part times the token's sum over it.
template <int Count, int Bits> inline Ints weigh_sums(const Factors<Count, Bits>& factors, const int16_t* sums) {
  Ints total = {};
  BYHEART_UNROLLED(pair, Count / 2) {
    const Ints both = load_pairs(factors, pair);
    total = BYHEART_LANEWISE(Ints, add_pair_products(total.part[i], both.part[i], splat_quad(sums + 2 * pair)));
  }
  return total;
}

// What a group's dot product starts from, to make up for the weights' zero point.
template <class Format> inline Ints dot_start(const GroupInput& x) {
  return splat(kZeroPoint<Format> == 128 ? x.minus_128_sums : -kZeroPoint<Format> * x.sum);
}

template <class Format> inline Floats minimum_of(const Block<Format>& w) {
  if constexpr (Format::kHasMinimum)
    return load(w.minimum);
  return {};
}

// These two hold all the rounding of a quantised product. squares.h repeats it on its own layout.
template <class Format>
inline void add_group(Ints dot, Floats scale, const Floats& minimum, const GroupInput& x, Floats& total) {
  total = fma(to_floats(dot), scale * splat(x.scale), total);
  if constexpr (Format::kHasMinimum)
    total = fma(minimum, splat(x.scale * float(x.sum)), total);
}

template <class Format>
inline void add_superblock(Ints dot, Floats scale, Ints minimums, const Floats& minimum, const SuperInput& x,
                           Floats& total) {
  Floats value = to_floats(dot) * scale;
  if constexpr (Format::kHasMinimum)
    value = fma(-to_floats(minimums), minimum, value);
  total = fma(value, splat(x.scale), total);
}

// Both add_block overloads read `codes` in place of w.codes, and prefetch Ahead bytes at `ahead`.
template <int Ahead, class Format, int Bits, int Count>
inline void add_block(const Block<Format>& w, const Codes<Bits>* codes, const GroupInput* x, const char* ahead,
                      Floats (&totals)[Count]) {
  prefetch<Ahead>(ahead);
  Ints dots[Count];
  BYHEART_UNROLLED(token, Count)
    dots[token] = dot_start<Format>(x[token]);
  add_dots<Format::kValueBits, 8>(Quads<Format, Bits>{*codes, 0}, x->values, sizeof *x, Ones{}, dots);
  const Floats scale = load(w.scale);
  BYHEART_UNROLLED(token, Count)
    add_group<Format>(dots[token], scale, minimum_of(w), x[token], totals[token]);
}

// A superblock is summed in pairs of parts, each of which has one multiplier.
template <class Format> constexpr int kPairs = Format::kSubColumns == 16 ? 8 : 4;

template <int Ahead, class Format, int Bits, int Count>
inline void add_pair(const Block<Format>& w, const Codes<Bits>* codes, const SuperInput* x, const char* ahead, int pair,
                     Ints (&dots)[Count]) {
  constexpr int kQuads = 32 / kPairs<Format>;  // in a part
  constexpr int kBytes = Ahead / kPairs<Format> / 2;
  BYHEART_UNROLLED(which, 2) {
    prefetch<kBytes>(ahead + (2 * pair + which) * size_t(kBytes));
    const int first_quad = which * kQuads % 8;
    const int group = pair * (kQuads / 4) + which * kQuads / 8;
    const auto add = [&](const auto& multipliers) {
      add_dots<Format::kValueBits, kQuads>(Quads<Format, Bits>{codes[group], first_quad},
                                           x->values + group * kGroup + 4 * first_quad, sizeof *x, multipliers, dots);
    };
    if constexpr (Format::kSubs == 1)
      add(Ones{});
    else
      add(multipliers_from(load_pairs(w.sub_scale, pair), which));
  }
}

template <class Format, int Count>
inline void add_scaled(const Block<Format>& w, const SuperInput* x, const Ints (&dots)[Count],
                       Floats (&totals)[Count]) {
  const Floats scale = load(w.scale);
  BYHEART_UNROLLED(token, Count) {
    const int16_t* sums = Format::kSubColumns == 16 ? x[token].sums_of_16 : x[token].sums_of_32;
    Ints dot = dots[token];
    if constexpr (Format::kSubs == 1)
      dot = dot + splat(-kZeroPoint<Format> * x[token].sum);
    else if constexpr (kZeroPoint<Format> != 0)
      dot = dot + weigh_sums(w.sub_scale, sums) * -kZeroPoint<Format>;
    Ints minimums = {};
    if constexpr (Format::kHasMinimum)
      minimums = weigh_sums(w.sub_minimum, sums);
    add_superblock<Format>(dot, scale, minimums, minimum_of(w), x[token], totals[token]);
  }
}

template <int Ahead, class Format, int Bits, int Count>
inline void add_block(const Block<Format>& w, const Codes<Bits>* codes, const SuperInput* x, const char* ahead,
                      Floats (&totals)[Count]) {
  Ints dots[Count] = {};
#pragma GCC unroll 1
  for (int pair = 0; pair < kPairs<Format>; ++pair)
    add_pair<Ahead>(w, codes, x, ahead, pair, dots);
  add_scaled(w, x, dots, totals);
}

// Adds `blocks` blocks to a tile's totals. A block's codes lie `code_stride` bytes after the last one's.
// With each block, the next Ahead bytes at `ahead` are prefetched.
template <int Count, int Ahead, class Format, int Bits>
[[gnu::flatten, gnu::noinline]] void add_blocks(const Block<Format>* w, const Codes<Bits>* codes, size_t code_stride,
                                                int blocks, const typename Block<Format>::Input* x, size_t x_stride,
                                                const char* ahead, Floats* tile) {
  Floats totals[Count];
  BYHEART_UNROLLED(token, Count)
    totals[token] = tile[token];
  for (int block = 0; block < blocks; ++block) {
    add_block<Ahead>(*w, codes, x, ahead, totals);
    ahead += Ahead;
    codes = reinterpret_cast<const Codes<Bits>*>(reinterpret_cast<const char*>(codes) + code_stride);
    ++w;
    x += x_stride;
  }
  BYHEART_UNROLLED(token, Count)
    tile[token] = totals[token];
}

template <class Format> [[gnu::flatten]] void unpack_blocks(const Block<Format>* w, int blocks, Codes<8>* out) {
  for (int block = 0; block < blocks; ++block)
    for (const auto& codes : w[block].codes) {
      BYHEART_UNROLLED(index, 8 * kParts) {
        const IntPart values = unpack<Format>(codes, index / kParts, index % kParts);
        __builtin_memcpy(out->planes[index / kParts][index % kParts * kWidth], &values, sizeof values);
      }
      ++out;
    }
}

// A superblock keeps two sums for each token, and its tiles run fastest with registers to spare.
constexpr int kSuperTile = kTile > 8 ? 8 : kTile;

template <class Format> void multiply_quantized(const Block<Format>* w, int columns, Tokens tokens, Floats* totals) {
  const auto* x = static_cast<const typename Block<Format>::Input*>(tokens.first);
  const int blocks = columns / Format::kColumns;
  if (tokens.count <= kTile)
    return with_constant<kTile>(tokens.count, [&](auto count) {
      add_blocks<count, sizeof *w>(w, w->codes, sizeof *w, blocks, x, tokens.stride,
                                   past(w, kPrefetchBytes + sizeof *w / 2), totals);
    });

  // With several tiles, 256 columns are unpacked once into the first-level cache for them all.
  constexpr int kStep = kSuper / Format::kColumns;
  constexpr int kSharingTile = Format::kInput == InputKind::kSupers ? kSuperTile : kTile;
  alignas(64) Codes<8> unpacked[kSuper / kGroup];
  for (int first = 0; first < blocks; first += kStep) {
    const int step = lesser(kStep, blocks - first);
    const Codes<8>* codes = unpacked;
    size_t code_stride = sizeof unpacked / kStep;
    if constexpr (Format::kBits == 8) {
      codes = w->codes;
      code_stride = sizeof *w;
    } else
      unpack_blocks(w, step, unpacked);
    // The first two tiles fetch half each of the weights to come, and the others the next tile's inputs.
    int tile = 0;
    for_each_tile<kSharingTile, true>(tokens.count, [&](int token, auto count) {
      const char* ahead =
          tile < 2 ? past(w + 3 * kStep, tile % 2 * (kStep * sizeof *w / 2)) : past(x + token + count, 0);
      add_blocks<count, sizeof *w / 2>(w, codes, code_stride, step, x + token, tokens.stride, ahead, totals + token);
      ++tile;
    });
    w += kStep;
    x += kStep * tokens.stride;
  }
}

template <HasGrid Format> void multiply_quantized(const Block<Format>* w, int columns, Tokens tokens, Floats* totals) {
  const auto* x = static_cast<const SuperInput*>(tokens.first);
  alignas(64) Block<typename Format::Expanded> expanded;
  for (int block = 0; block < columns / kSuper; ++block, x += tokens.stride) {
    prefetch<sizeof *w>(past(w + block, kPrefetchBytes));
    expand(w[block], expanded);
    for_each_tile<kSuperTile>(tokens.count, [&](int token, auto count) {
      add_blocks<count, 0>(&expanded, expanded.codes, 0, 1, x + token, 0, nullptr, totals + token);
    });
  }
  for (int token = 0; token < tokens.count; ++token)
    totals[token] = totals[token] * splat(Format::kUnit);
}

template <class Format, int Count>
[[gnu::flatten, gnu::noinline]] void add_columns(const Block<Format>* w, int columns, const float* x, size_t stride,
                                                 Floats* tile) {
  Floats totals[Count] = {};
  for (int column = 0; column < columns; ++column) {
    __builtin_prefetch(past(w + column, kPrefetchBytes));
    const Floats weights = load(w[column].values);
    BYHEART_UNROLLED(token, Count)
      totals[token] = fma(weights, splat(x[token * stride + column]), totals[token]);
  }
  BYHEART_UNROLLED(token, Count)
    tile[token] = totals[token];
}

template <class Format> void multiply(const void* panel, int columns, Tokens tokens, float* out, size_t out_stride) {
  const auto* w = static_cast<const Block<Format>*>(panel);
  Floats totals[kMaxProductTokens];
  if constexpr (Format::kInput == InputKind::kFloats) {
    const float* x = static_cast<const float*>(tokens.first);
    for_each_tile<kFloatTile>(tokens.count, [&](int token, auto count) {
      add_columns<Format, count>(w, columns, x + token * tokens.stride, tokens.stride, totals + token);
    });
  } else {
    for (int token = 0; token < tokens.count; ++token) {
      totals[token] = Floats{};
      __builtin_prefetch(out + token * out_stride, 1, 2);
    }
    multiply_quantized(w, columns, tokens, totals);
  }
  for (int token = 0; token < tokens.count; ++token)
    store(out + token * out_stride, totals[token]);
}

}  // namespace byheart::BYHEART_ISA
