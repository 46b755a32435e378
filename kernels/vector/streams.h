// Several panels of weights times one or two tokens.
//
// With so few, the time goes to reading the weights. A core reads a few distant streams faster than one,
// so the panels take turns of a few cache lines. Each row's arithmetic is that of multiply.h.
//
// The CPU's own prefetcher does most of the work, as long as each stream is read strictly in order.
#pragma once

#include "multiply.h"

namespace byheart::BYHEART_ISA {

// Further ahead, prefetches overtake the CPU's own, and hold its few buffers for the whole way to memory.
// The shorter distance was the best on Zen 3, and the longer on Ice Lake.
constexpr int kStreamPrefetchBytes = kParts == 1 ? 1024 : 384;

template <class Format, class Body> inline void for_each_panel(const Panels& panels, int block, Body body) {
  const char* at = past(panels.first, block * sizeof(Block<Format>));
#pragma GCC unroll 1
  for (int panel = 0; panel < panels.count; ++panel, at += panels.stride)
    body(panel, *reinterpret_cast<const Block<Format>*>(at));
}

template <class Format, int Count>
inline void add_stream_blocks(const Panels& panels, int block, const GroupInput* x, Floats totals[][Count]) {
  for_each_panel<Format>(panels, block, [&](int panel, const Block<Format>& w) {
    add_block<sizeof w>(w, w.codes, x, past(&w, kStreamPrefetchBytes), totals[panel]);
  });
}

// A superblock's factors lie after its codes, so its parts' sums wait for them.
template <class Format, int Count>
inline void add_stream_blocks(const Panels& panels, int block, const SuperInput* x, Floats totals[][Count]) {
  constexpr int kSums = 2 * kPairs<Format>;
  constexpr int kQuads = kSuper / 4 / kSums;
  Ints sums[kMaxStreams][kSums][Count];
#pragma GCC unroll 1
  for (int group = 0; group < kSuper / kGroup; ++group)
    for_each_panel<Format>(panels, block, [&](int panel, const Block<Format>& w) {
      prefetch<sizeof *w.codes>(past(w.codes + group, kStreamPrefetchBytes));
      BYHEART_UNROLLED(part, 8 / kQuads) {
        Ints dots[Count] = {};
        add_dots<Format::kValueBits, kQuads>(Quads<Format, Format::kBits>{w.codes[group], part * kQuads},
                                             x->values + group * kGroup + 4 * part * kQuads, sizeof *x, Ones{}, dots);
        BYHEART_UNROLLED(token, Count)
          sums[panel][group * (8 / kQuads) + part][token] = dots[token];
      }
    });
  for_each_panel<Format>(panels, block, [&](int panel, const Block<Format>& w) {
    prefetch<sizeof w - sizeof w.codes>(past(w.codes, sizeof w.codes + kStreamPrefetchBytes));
    Ints dots[Count] = {};
    BYHEART_UNROLLED(part, kSums) {
      Ints factor = splat(1);
      if constexpr (Format::kSubs > 1) {
        const Ints pairs = load_pairs(w.sub_scale, part / 2);
        factor = BYHEART_LANEWISE(Ints, half_of_pairs(pairs.part[i], part % 2));
      }
      BYHEART_UNROLLED(token, Count)
        dots[token] = dots[token] + BYHEART_LANEWISE(Ints, sums[panel][part][token].part[i] * factor.part[i]);
    }
    add_scaled(w, x, dots, totals[panel]);
  });
}

template <class Format, int Count>
[[gnu::flatten, gnu::noinline]] void add_streams(const Panels& panels, int columns, const Tokens& tokens,
                                                 const Results& out) {
  const auto* x = static_cast<const typename Block<Format>::Input*>(tokens.first);
  Floats totals[kMaxStreams][Count] = {};
  for (int block = 0; block < columns / Format::kColumns; ++block, x += tokens.stride)
    add_stream_blocks<Format>(panels, block, x, totals);
  for (int panel = 0; panel < panels.count; ++panel)
    BYHEART_UNROLLED(token, Count)
      store(out.first + panel * out.panel_stride + token * out.token_stride, totals[panel][token]);
}

template <class Format>
void multiply_streams(const Panels& panels, int columns, const Tokens& tokens, const Results& out) {
  with_constant<kMaxStreamTokens>(tokens.count,
                                  [&](auto count) { add_streams<Format, count>(panels, columns, tokens, out); });
}

// Grids are bound by their arithmetic, and not by memory.
template <class Format> constexpr MultiplyPanels streams_kernel() {
  if constexpr (kReadsStreams && HasCodes<Format>)
    return multiply_streams<Format>;
  else
    return nullptr;
}

}  // namespace byheart::BYHEART_ISA
