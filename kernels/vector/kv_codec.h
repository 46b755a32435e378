// Keys and values to and from the layouts that kv.h draws.
#pragma once

#include "quantize.h"

namespace byheart::BYHEART_ISA {

// Quantises 32 dimensions and returns their scale. Code i goes to out[i * stride].
inline Half encode_group(KvType type, const float* x, int8_t* out, int stride) {
  float extreme = largest_magnitude<kGroup>(x);
  if (type == KvType::kQ4_0) {  // codes run from -8 to 7, so the extreme value takes -8
    int index = 0;
    while (__builtin_fabsf(x[index]) != extreme)
      ++index;
    extreme = x[index];
  }
  const float limit = type == KvType::kQ4_0 ? 8 : 127;
  Half scale[kLanes];
  store(scale, splat(extreme / -limit));
  const float rounded = load(scale).part[0][0];
  const Floats factor = splat(rounded != 0 ? 1 / rounded : 0.f);
  int8_t codes[kGroup];
  for (int i = 0; i < kGroup; i += kLanes)
    store(codes + i, round(min(max(load(x + i) * factor, splat(-limit)), splat(type == KvType::kQ4_0 ? 7.f : 127.f))));
  if (type == KvType::kQ8_0)
    for (int i = 0; i < kGroup; ++i)
      out[i * stride] = codes[i];
  else
    for (int i = 0; i < kLanes; ++i)
      out[i * stride] = int8_t(codes[i + kLanes] * 16 + codes[i] + 8);
  return scale[0];
}

// Writes one position's numbers, `stride` apart from `offset` on, both counted in codes.
inline void encode(const HeadLayout& layout, const float* x, int position, int offset, int stride, uint8_t* half) {
  // Everything stored is finite, because attention multiplies a block's unused positions by 0.
  float finite[kMaxHeadSize];
  for (int i = 0; i < layout.padded_size; i += kLanes)
    store(finite + i, min(max(load_up_to(x + i, layout.size - i, 0), splat(-65504.f)), splat(65504.f)));

  if (layout.type == KvType::kF16) {
    Half halves[kMaxHeadSize];
    for (int i = 0; i < layout.padded_size; i += kLanes)
      store(halves + i, load(finite + i));
    Half* out = reinterpret_cast<Half*>(half) + offset;
    if (stride == 1)
      __builtin_memcpy(out, halves, layout.padded_size * sizeof(Half));
    else
      for (int i = 0; i < layout.padded_size; ++i)
        out[i * stride] = halves[i];
    return;
  }
  const int group_bytes = layout.type == KvType::kQ4_0 ? kGroup / 2 : kGroup;
  Half* scales = reinterpret_cast<Half*>(half + layout.code_bytes);
  for (int group = 0; group < layout.padded_size / kGroup; ++group)
    scales[group * kBlockTokens + position] =
        encode_group(layout.type, finite + group * kGroup,
                     reinterpret_cast<int8_t*>(half) + offset + group * group_bytes * stride, stride);
}

[[gnu::flatten]] inline void store_kv(const HeadLayout& layout, const float* key, const float* value, int position,
                                      uint8_t* head) {
  const int value_row = layout.type == KvType::kQ4_0 ? layout.padded_size / 2 : layout.padded_size;
  encode(layout, key, position, position, kBlockTokens, head);
  encode(layout, value, position, position * value_row, 1, head + layout.half_bytes);
}

// Expands 16 bytes: to 16 floats or, as nibbles, to 16 more at `upper`.
inline void expand(KvType type, const int8_t* codes, Floats scale, float* out, float* upper) {
  const Ints bytes = load(codes);
  if (type == KvType::kQ8_0)
    return store(out, to_floats(bytes) * scale);
  store(out, to_floats((bytes & 15) + splat(-8)) * scale);
  store(upper, to_floats(bytes >> 4) * scale);
}

// out: [padded_size][32 positions]
[[gnu::flatten]] inline void decode_keys(const HeadLayout& layout, const uint8_t* half, float* out) {
  const auto* codes = reinterpret_cast<const int8_t*>(half);
  const auto* scales = reinterpret_cast<const Half*>(half + layout.code_bytes);
  const KvType type = layout.type;
  const int rows = type == KvType::kQ4_0 ? kGroup / 2 : kGroup;
  for (int group = 0; group < layout.padded_size / kGroup; ++group, scales += kBlockTokens) {
    const Floats scale[] = {load(scales), load(scales + kLanes)};
    float* at = out + group * kGroup * kBlockTokens;
    for (int row = 0; row < rows; ++row) {
      BYHEART_UNROLLED(i, 2)
        expand(type, codes + i * kLanes, scale[i], at + i * kLanes, at + (i + kBlockTokens) * kLanes);
      codes += kBlockTokens;
      at += kBlockTokens;
    }
  }
}

// out: [32 positions][padded_size]
[[gnu::flatten]] inline void decode_values(const HeadLayout& layout, const uint8_t* half, float* out) {
  const auto* codes = reinterpret_cast<const int8_t*>(half);
  const KvType type = layout.type;
  const int groups = layout.padded_size / kGroup;
  const int group_bytes = type == KvType::kQ4_0 ? kGroup / 2 : kGroup;
  float scales[kMaxHeadSize];
  for (int i = 0; i < layout.padded_size; i += kLanes)
    store(scales + i, load(reinterpret_cast<const Half*>(half + layout.code_bytes) + i));
  for (int position = 0; position < kBlockTokens; ++position)
    for (int group = 0; group < groups; ++group) {
      const Floats scale = splat(scales[group * kBlockTokens + position]);
      expand(type, codes, scale, out, out + kLanes);
      if (type == KvType::kQ8_0)
        expand(type, codes + kLanes, scale, out + kLanes, nullptr);
      codes += group_bytes;
      out += kGroup;
    }
}

}  // namespace byheart::BYHEART_ISA
