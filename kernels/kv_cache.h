// The memory behind the KV blocks. Which block holds what is Python's business.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "kv.h"

namespace byheart {

HeadLayout head_layout(KvType, int head_size);

// One layer's part of every block. Layers may differ in the number and the size of their heads.
struct KvLayer {
  HeadLayout layout;
  int heads;
  size_t offset;  // from the block's start

  size_t head_offset(int head) const { return offset + head * layout.bytes(); }
};

class KvCache {
 public:
  using LayerShape = std::pair<int, int>;  // heads, head size

  // Reserves address space; a block takes memory when it is first written.
  KvCache(KvType, int blocks, const std::vector<LayerShape>& layers);
  ~KvCache();
  KvCache(const KvCache&) = delete;
  KvCache& operator=(const KvCache&) = delete;

  const KvLayer& layer(int index) const;
  uint8_t* head(int block, const KvLayer& layer, int head) const {
    return start_of(places_.empty() ? block : places_[block]) + layer.head_offset(head);
  }
  // For a cache with less room than there are blocks in use. From now on, the operations' blocks are numbered
  // up to `count`, and each lies where it was last placed. The other methods go by those places.
  void number_blocks(int count) { places_.assign(count, 0); }
  void place(int block, int where);
  void check_numbered(int block) const;
  size_t block_bytes() const { return block_bytes_; }
  void check_block(int block) const;
  void copy_block(int from, int to);
  // A block's bytes, with zeros from position `tokens` on, where another sequence's text may linger.
  void export_block(int block, int tokens, uint8_t* out) const;
  void import_block(int block, const uint8_t* bytes);

 private:
  size_t mapped_bytes() const { return std::max<size_t>(1, blocks_ * block_bytes_); }
  uint8_t* start_of(int block) const { return memory_ + block * block_bytes_; }

  const int blocks_;
  std::vector<KvLayer> layers_;
  std::vector<int> places_;  // empty, or by block
  size_t block_bytes_ = 0;
  uint8_t* memory_;
};

}  // namespace byheart
