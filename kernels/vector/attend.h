// Attention of some queries to one head's span of positions.
//
// A score adds its dimensions in order, and an output adds its positions in order. Positions that a
// query does not see weigh exactly 0, so its bits do not depend on the other queries.
#pragma once

#include "kv_codec.h"
#include "rows.h"

namespace byheart::BYHEART_ISA {

constexpr int kStride = AttentionScratch::kStride;

// What to prefetch while one block's keys or values are weighed. A core reads several streams faster than one.
struct Ahead {
  static constexpr int kStreams = 4;
  const uint8_t* streams[kStreams];
  size_t step;  // the bytes of 16 numbers

  // Part `part` of the halves that lie at `offset` in `count` heads. Each stream runs through a quarter of them.
  Ahead(const HeadLayout& layout, const uint8_t* const* heads, int count, size_t offset, int part)
      : step(layout.half_bytes * kLanes / (layout.padded_size * kBlockTokens)) {
    for (int stream = 0, slice = part; stream < kStreams; ++stream, slice += count)
      streams[stream] = heads[slice / kStreams] + offset + slice % kStreams * (layout.half_bytes / kStreams);
  }
};

// out[query][0..width) (+)= sum over i < depth of factors[query][i] * rows[i][0..width)
// Both factors are padded with zeros past `depth`.
template <int Queries, bool Adding, class T>
[[gnu::flatten, gnu::noinline]] void weigh_tile(const float* factors, const T* rows, int depth, int width,
                                                const Ahead& ahead, float* out) {
  constexpr int kStrips = (2 * Queries + 3) * kParts <= kFloatRegisters ? 2 : 1;
  size_t fetched = 0;
  for (int column = 0; column < width; column += kStrips * kLanes) {
    Floats sums[Queries * kStrips] = {};
    const auto place = [&](int sum) { return out + sum / kStrips * kStride + column + sum % kStrips * kLanes; };
    if constexpr (Adding)
      BYHEART_UNROLLED(sum, Queries * kStrips)
        sums[sum] = load(place(sum));
    const T* row = rows + column;
    for (int first = 0; first < depth; first += Ahead::kStreams, fetched += kStrips * ahead.step)
      BYHEART_UNROLLED(i, Ahead::kStreams) {
        __builtin_prefetch(ahead.streams[i] + fetched, 0, 2);
        BYHEART_UNROLLED(strip, kStrips) {
          const Floats values = load(row + strip * kLanes);
          BYHEART_UNROLLED(query, Queries) {
            Floats& sum = sums[query * kStrips + strip];
            sum = fma(splat(factors[query * kStride + first + i]), values, sum);
          }
        }
        row += width;
      }
    BYHEART_UNROLLED(sum, Queries * kStrips)
      store(place(sum), sums[sum]);
  }
}

template <bool Adding, class T>
void weigh_rows(const float* factors, int queries, const T* rows, int depth, int width, const Ahead& ahead,
                float* out) {
  for_each_tile<kFloatTile>(queries, [&](int query, auto count) {
    weigh_tile<count, Adding>(factors + query * kStride, rows, depth, width, ahead, out + query * kStride);
  });
}

// Turns the scores from `begin` to `end` into weights, of which the query's largest is 1.
inline void soften(const Query& query, int begin, int end, float* scores) {
  for (int i = begin; i < query.begin; ++i)
    scores[i] = -kInfinity;
  for (int i = query.end; i < end; ++i)
    scores[i] = -kInfinity;
  query.result->max = max_of(scores + begin, end - begin);
  query.result->sum = exp_sum(scores + begin, end - begin, query.result->max, scores + begin);
}

inline void attend(const HeadLayout& layout, const uint8_t* const* heads, const uint8_t* const* upcoming,
                   const Query* queries, int count, float scale, AttentionScratch& scratch) {
  int first = kSpanBlocks;
  int last = 0;
  for (int query = 0; query < count; ++query) {
    first = lesser(first, queries[query].begin / kBlockTokens);
    last = greater(last, (queries[query].end - 1) / kBlockTokens);
    const float* values = queries[query].values;
    for (int i = 0, size = layout.size; i < size; i += kLanes)
      store(scratch.queries[query] + i, load_up_to(values + i, size - i, 0) * splat(scale));
    __builtin_memset(scratch.sums[query], 0, layout.padded_size * sizeof(float));
  }

  for (int block = first; block <= last; ++block) {
    const Ahead ahead(layout, heads + first, last + 1 - first, layout.half_bytes, block - first);
    const auto score = [&](const auto* keys) {
      weigh_rows<false>(scratch.queries[0], count, keys, layout.size, kBlockTokens, ahead,
                        scratch.scores[0] + block * kBlockTokens);
    };
    if (layout.type == KvType::kF16) {
      score(reinterpret_cast<const Half*>(heads[block]));
    } else {
      decode_keys(layout, heads[block], scratch.block);
      score(scratch.block);
    }
  }

  for (int query = 0; query < count; ++query)
    soften(queries[query], first * kBlockTokens, (last + 1) * kBlockTokens, scratch.scores[query]);

  for (int block = first; block <= last; ++block) {
    const uint8_t* half = heads[block] + layout.half_bytes;
    const Ahead ahead(layout, upcoming + first, last + 1 - first, 0, block - first);
    const auto add = [&](const auto* values) {
      weigh_rows<true>(scratch.scores[0] + block * kBlockTokens, count, values, kBlockTokens, layout.padded_size, ahead,
                       scratch.sums[0]);
    };
    if (layout.type == KvType::kF16) {
      add(reinterpret_cast<const Half*>(half));
    } else {
      decode_values(layout, half, scratch.block);
      add(scratch.block);
    }
  }

  for (int query = 0; query < count; ++query)
    __builtin_memcpy(static_cast<void*>(queries[query].result + 1), scratch.sums[query],
                     layout.padded_size * sizeof(float));
}

[[gnu::flatten]] inline void merge(const HeadLayout& layout, const Partial* next, Partial* total) {
  // One of the two factors is exp(0).
  const bool rises = next->max > total->max;
  const float shrink = exp(splat(rises ? total->max - next->max : next->max - total->max)).part[0][0];
  const float old_factor = rises ? shrink : 1.f;
  const float new_factor = rises ? 1.f : shrink;
  if (rises)
    total->max = next->max;
  total->sum = total->sum * old_factor + next->sum * new_factor;
  const float* added = reinterpret_cast<const float*>(next + 1);
  float* sums = reinterpret_cast<float*>(total + 1);
  for (int i = 0; i < layout.padded_size; i += kLanes)
    store(sums + i, load(sums + i) * splat(old_factor) + load(added + i) * splat(new_factor));
}

}  // namespace byheart::BYHEART_ISA
