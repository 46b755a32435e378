// Three panels of weights times three tokens or more, where a panel's rows are one register.
//
// Ice Lake makes two products of 512 bits in a cycle, but little more than one load. A tile of one panel loads an
// input for every product, and this one makes 7 loads for 12. Each row's arithmetic is that of multiply.h.
#pragma once

#include "multiply.h"

namespace byheart::BYHEART_ISA {

constexpr int kWideTile = 4;         // tokens, each with two registers of sums for each panel
constexpr int kMostPackedTiles = 3;  // more than these share one unpacking of the weights

#define BYHEART_OVER_TILE(token, panel) \
  BYHEART_UNROLLED(panel, kWidePanels)  \
    BYHEART_UNROLLED(token, Count)

template <class Format> constexpr int kSubColumns = kSuper / (2 * kPairs<Format>);

// 256 columns of the panels, where they lie.
template <class Format> struct Slab {
  const Block<Format>* blocks[kWidePanels];

  IntPart operator()(int group, int quad, int panel) const {
    const auto& codes = Format::kColumns == kSuper ? blocks[panel]->codes[group] : *blocks[panel][group].codes;
    return unpack<Format>(codes, quad, 0) ^ int32_t(Format::kValueBits == 8 ? 0x80808080 : 0);
  }
};

// The same as bytes in the first-level cache, which pays when many tiles read them.
struct UnpackedSlab {
  IntPart quads[kSuper / kGroup][8][kWidePanels];

  template <class Format> [[gnu::flatten]] UnpackedSlab(const Slab<Format> slab, int groups) {
#pragma GCC unroll 1
    for (int group = 0; group < groups; ++group)
      BYHEART_UNROLLED(panel, kWidePanels)
        BYHEART_UNROLLED(quad, 8)
          quads[group][quad][panel] = slab(group, quad, panel);
  }
  IntPart operator()(int group, int quad, int panel) const { return quads[group][quad][panel]; }
};

// A slab's factors, as the tiles load them. The last axis is the panel.
template <class Format, InputKind = Format::kInput> struct SlabFactors;

template <class Format> struct SlabFactors<Format, InputKind::kGroups> {
  Floats scale[kSuper / kGroup][kWidePanels], minimum[kSuper / kGroup][kWidePanels];

  [[gnu::flatten]] SlabFactors(const Slab<Format> slab, int groups) {
    for (int group = 0; group < groups; ++group)
      BYHEART_UNROLLED(panel, kWidePanels) {
        scale[group][panel] = load(slab.blocks[panel][group].scale);
        if constexpr (Format::kHasMinimum)
          minimum[group][panel] = load(slab.blocks[panel][group].minimum);
      }
  }
};

template <class Format> struct SlabFactors<Format, InputKind::kSupers> {
  static constexpr int kSubs = kSuper / kSubColumns<Format>;
  Ints sub_scale[kSubs][kWidePanels];        // in the low 16 bits
  Ints sub_minimum[kSubs / 2][kWidePanels];  // in pairs
  Floats scale[kWidePanels], minimum[kWidePanels];

  [[gnu::flatten]] SlabFactors(const Slab<Format> slab, int) {
#pragma GCC unroll 1
    for (int panel = 0; panel < kWidePanels; ++panel) {
      const Block<Format>& w = *slab.blocks[panel];
      BYHEART_UNROLLED(pair, kSubs / 2) {
        Ints scales = splat(0x00010001);
        if constexpr (Format::kSubs > 1)
          scales = load_pairs(w.sub_scale, pair);
        sub_scale[2 * pair][panel] = scales & 0xffff;
        sub_scale[2 * pair + 1][panel] = scales >> 16 & 0xffff;
        if constexpr (Format::kHasMinimum)
          sub_minimum[pair][panel] = load_pairs(w.sub_minimum, pair);
      }
      scale[panel] = load(w.scale);
      minimum[panel] = minimum_of(w);
    }
  }
};

// A tile's share of the next slab, which it fetches a few lines with each group.
struct Upcoming {
  const char* first;
  size_t stride;  // between panels
  int bytes;      // of each panel, with each group

  void fetch() {
#pragma GCC unroll 1
    for (const char* end = first + bytes; first < end; first += 64)
      BYHEART_UNROLLED(panel, kWidePanels)
        __builtin_prefetch(first + panel * stride, 0, 2);
  }
};

template <int Quads, int Count, class Weights>
inline void add_wide_dots(const Weights& w, int group, int first_quad, const int8_t* inputs, size_t stride,
                          Ints (&dots)[Count][kWidePanels]) {
  BYHEART_UNROLLED(i, Quads) {
    IntPart weights[kWidePanels];
    BYHEART_UNROLLED(panel, kWidePanels)
      weights[panel] = w(group, first_quad + i, panel);
    BYHEART_UNROLLED(token, Count) {
      const IntPart x = splat_quad(inputs + token * stride + 4 * (first_quad + i));
      BYHEART_UNROLLED(panel, kWidePanels)
        dots[token][panel].part[0] = add_products(dots[token][panel].part[0], weights[panel], x);
    }
  }
}

template <int Count, class Format, class Weights>
[[gnu::flatten, gnu::noinline]] void add_wide_tile(const Weights& w, const SlabFactors<Format>& factors, int groups,
                                                   const GroupInput* x, size_t x_stride, Upcoming upcoming,
                                                   Floats tile[][kWidePanels]) {
  Floats totals[Count][kWidePanels];
  BYHEART_OVER_TILE(token, panel)
    totals[token][panel] = tile[token][panel];
  for (int group = 0; group < groups; ++group, x += x_stride) {
    upcoming.fetch();
    Ints dots[Count][kWidePanels];
    BYHEART_OVER_TILE(token, panel)
      dots[token][panel] = dot_start<Format>(x[token]);
    add_wide_dots<8>(w, group, 0, x->values, sizeof *x, dots);
    BYHEART_OVER_TILE(token, panel)
      add_group<Format>(dots[token][panel], factors.scale[group][panel], factors.minimum[group][panel], x[token],
                        totals[token][panel]);
  }
  BYHEART_OVER_TILE(token, panel)
    tile[token][panel] = totals[token][panel];
}

// A dot product that is Short fits in 16 bits. One instruction then scales and adds it, in a third of the time.
template <int Count, bool Short, class Format, class Weights>
[[gnu::flatten, gnu::noinline]] void add_wide_superblock(const Weights& w, const SlabFactors<Format>& factors,
                                                         const SuperInput* x, Upcoming upcoming,
                                                         Floats tile[][kWidePanels]) {
  constexpr int kSubs = SlabFactors<Format>::kSubs;
  constexpr int kQuads = kSubColumns<Format> / 4;
  const auto sums = [&](int token) { return kQuads == 4 ? x[token].sums_of_16 : x[token].sums_of_32; };
  int32_t starts[Count][kSubs];
  BYHEART_UNROLLED(token, Count)
    for (int sub = 0; sub < kSubs; ++sub)
      starts[token][sub] = -kZeroPoint<Format> * sums(token)[sub];

  Ints scaled[Count][kWidePanels] = {};
#pragma GCC unroll 1
  for (int group = 0; group < kSuper / kGroup; ++group) {
    upcoming.fetch();
    BYHEART_UNROLLED(part, 8 / kQuads) {
      const int sub = group * (8 / kQuads) + part;
      Ints dots[Count][kWidePanels];
      BYHEART_OVER_TILE(token, panel)
        dots[token][panel] = splat(kZeroPoint<Format> ? starts[token][sub] : 0);
      add_wide_dots<kQuads>(w, group, part * kQuads, x->values + group * kGroup, sizeof *x, dots);
      BYHEART_OVER_TILE(token, panel) {
        IntPart& sum = scaled[token][panel].part[0];
        const IntPart dot = dots[token][panel].part[0], factor = factors.sub_scale[sub][panel].part[0];
        sum = Short ? add_pair_products(sum, dot, factor) : sum + dot * half_of_pairs(factor, 0);
      }
    }
  }

  Ints minimums[Count][kWidePanels] = {};
  if constexpr (Format::kHasMinimum)
    BYHEART_UNROLLED(pair, kSubs / 2)
      BYHEART_OVER_TILE(token, panel) {
        IntPart& sum = minimums[token][panel].part[0];
        sum = add_pair_products(sum, factors.sub_minimum[pair][panel].part[0], splat_quad(sums(token) + 2 * pair));
      }
  BYHEART_OVER_TILE(token, panel)
    add_superblock<Format>(scaled[token][panel], factors.scale[panel], minimums[token][panel], factors.minimum[panel],
                           x[token], tile[token][panel]);
}

template <int Count, class Format, class Weights>
inline void add_wide_tile(const Weights& w, const SlabFactors<Format>& factors, int, const SuperInput* x, size_t,
                          Upcoming upcoming, Floats tile[][kWidePanels]) {
  constexpr int kAboveZero = (1 << Format::kValueBits) - 1 - kZeroPoint<Format>;
  constexpr int kLargestWeight = kAboveZero > kZeroPoint<Format> ? kAboveZero : kZeroPoint<Format>;
  bool is_short = true;
  BYHEART_UNROLLED(token, Count)
    is_short &= x[token].most_in_16 <= INT16_MAX / (kLargestWeight * kSubColumns<Format> / 16);
  if (is_short)
    add_wide_superblock<Count, true>(w, factors, x, upcoming, tile);
  else
    add_wide_superblock<Count, false>(w, factors, x, upcoming, tile);
}

template <class Format>
[[gnu::flatten]] void multiply_wide(const Panels& panels, int columns, const Tokens& tokens, const Results& out) {
  constexpr int kStep = kSuper / Format::kColumns;
  constexpr int kSlabBytes = kStep * sizeof(Block<Format>);  // of one panel
  const auto* x = static_cast<const typename Block<Format>::Input*>(tokens.first);
  const int tiles = (tokens.count + kWideTile - 1) / kWideTile;
  const int fetched_with_group = (kSlabBytes / (8 * tiles) / 64 + 1) * 64;
  Floats totals[kMaxProductTokens][kWidePanels];
  __builtin_memset(totals, 0, tokens.count * sizeof *totals);
  Slab<Format> slab;
  for (int panel = 0; panel < kWidePanels; ++panel)  // the last panel stands in for any that are missing
    slab.blocks[panel] =
        reinterpret_cast<const Block<Format>*>(past(panels.first, lesser(panel, panels.count - 1) * panels.stride));

  for (int left = columns; left > 0; left -= kSuper, x += kStep * tokens.stride) {
    const int groups = lesser(left, kSuper) / kGroup;
    const char* next = past(slab.blocks[0], groups * kSlabBytes / 8);
    const SlabFactors<Format> factors(slab, groups);
    const auto add_tiles = [&](const auto& weights) {
      int fetched = 0;
      for_each_tile<kWideTile, true>(tokens.count, [&](int token, auto count) {
        if (left <= kSuper)
          BYHEART_UNROLLED(panel, kWidePanels)
            BYHEART_UNROLLED(i, decltype(count)::value)
              __builtin_prefetch(out.first + panel * out.panel_stride + (token + i) * out.token_stride, 1, 2);
        if constexpr (kStep == 1)  // the next tile's bounds, which it needs before anything else
          BYHEART_UNROLLED(i, kWideTile)
            __builtin_prefetch(&x[token + count + i].most_in_16);
        const Upcoming upcoming = {next + fetched, panels.stride, fetched < kSlabBytes ? fetched_with_group : 0};
        add_wide_tile<count>(weights, factors, groups, x + token, tokens.stride, upcoming, totals + token);
        fetched += groups * fetched_with_group;
      });
    };
    if (tiles <= kMostPackedTiles)
      add_tiles(slab);
    else
      add_tiles(UnpackedSlab(slab, groups));
    for (auto& blocks : slab.blocks)
      blocks += kStep;
  }
  for (int token = 0; token < tokens.count; ++token)
    for (int panel = 0; panel < panels.count; ++panel)
      store(out.first + panel * out.panel_stride + token * out.token_stride, totals[token][panel]);
}

template <class Format> constexpr MultiplyPanels wide_kernel() {
  if constexpr (kHasWideTiles && HasCodes<Format>)
    return multiply_wide<Format>;
  else
    return nullptr;
}

}  // namespace byheart::BYHEART_ISA
