// The loop of ../delta.h. One pass over a strip updates it, reads it for the query, and reads it for the next key.
#pragma once

#include "lanes.h"

namespace byheart::BYHEART_ISA {

// Tokens lie too far apart for the CPU to see the next one coming.
inline void prefetch_token(const DeltaTokens& x, int token) {
  const size_t at = token * x.qkv_stride;
  for (int i = 0; i < x.key_size; i += kLanes) {
    __builtin_prefetch(x.query + at + i);
    __builtin_prefetch(x.key + at + i);
  }
  for (int i = 0; i < x.columns; i += kLanes)
    __builtin_prefetch(x.value + at + i);
}

// `after` may be `before`.
[[gnu::flatten]] inline void delta_rule(const DeltaTokens& tokens, const float* before, float* after) {
  constexpr int kVectors = kStripColumns / kLanes;
  const DeltaTokens x = tokens;    // a copy, which no store to the state can change
  Floats recalled[kVectors] = {};  // key . S, before the decay
  for (int i = 0; i < x.key_size; ++i)
    BYHEART_UNROLLED(v, kVectors)
      recalled[v] = fma(load(before + i * kStripColumns + v * kLanes), splat(x.key[i]), recalled[v]);

  for (int token = 0; token < x.count; ++token, before = after) {
    if (token + 2 < x.count)
      prefetch_token(x, token + 2);
    const float* query = x.query + token * x.qkv_stride;
    const float* key = x.key + token * x.qkv_stride;
    const float* next_key = x.key + lesser(token + 1, x.count - 1) * x.qkv_stride;
    const Floats decay = splat(x.decay[token * x.gate_stride]);
    Floats change[kVectors], out[kVectors] = {};
    BYHEART_UNROLLED(v, kVectors) {
      const Floats value = load_up_to(x.value + token * x.qkv_stride + v * kLanes, x.columns - v * kLanes, 0);
      change[v] = splat(x.rate[token * x.gate_stride]) * fma(-decay, recalled[v], value);
      recalled[v] = Floats{};
    }
    for (int i = 0; i < x.key_size; ++i) {
      const Floats k = splat(key[i]), q = splat(query[i]), next = splat(next_key[i]);
      BYHEART_UNROLLED(v, kVectors) {
        const Floats state = fma(k, change[v], load(before + i * kStripColumns + v * kLanes) * decay);
        store(after + i * kStripColumns + v * kLanes, state);
        out[v] = fma(state, q, out[v]);
        recalled[v] = fma(state, next, recalled[v]);
      }
    }
    BYHEART_UNROLLED(v, kVectors)
      store_up_to(x.out + token * x.out_stride + v * kLanes, x.columns - v * kLanes, out[v]);
  }
}

}  // namespace byheart::BYHEART_ISA
