// Several panels of weights times one token.
//
// With one token, the time goes to reading the weights. A core reads a few distant streams faster than one,
// so the panels take turns of a few cache lines. Each row's arithmetic is that of multiply.h.
#pragma once

#include "multiply.h"

namespace byheart::BYHEART_ISA {

template <class Format>
[[gnu::flatten]] void multiply_streams(Panels panels, int columns, Tokens token, float* out, size_t out_stride) {
  const auto* x = static_cast<const typename Block<Format>::Input*>(token.first);
  Floats totals[kMaxStreams][1] = {};
  for (int block = 0; block < columns / Format::kColumns; ++block, x += token.stride) {
    const auto for_each_panel = [&](auto body) {
      const char* at = static_cast<const char*>(panels.first) + block * sizeof(Block<Format>);
#pragma GCC unroll 1
      for (int panel = 0; panel < panels.count; ++panel, at += panels.stride)
        body(panel, *reinterpret_cast<const Block<Format>*>(at), at + kPrefetchBytes);
    };
    if constexpr (Format::kInput == InputKind::kGroups) {
      for_each_panel([&](int panel, auto& w, auto ahead) { add_block<Format>(w, w.codes, x, ahead, totals[panel]); });
    } else {
      Ints dots[kMaxStreams][1] = {};
#pragma GCC unroll 1
      for (int pair = 0; pair < kPairs<Format>; ++pair)
        for_each_panel([&](int panel, auto& w, auto ahead) { add_pair(w, w.codes, x, ahead, pair, dots[panel]); });
      for_each_panel([&](int panel, auto& w, auto) { add_scaled(w, x, dots[panel], totals[panel]); });
    }
  }
  for (int panel = 0; panel < panels.count; ++panel)
    store(out + panel * out_stride, totals[panel][0]);
}

// Grids are bound by their arithmetic, and not by memory.
template <class Format> constexpr MultiplyStreams streams_kernel() {
  if constexpr (kReadsStreams && Format::kInput != InputKind::kFloats && !HasGrid<Format>)
    return multiply_streams<Format>;
  else
    return nullptr;
}

}  // namespace byheart::BYHEART_ISA
