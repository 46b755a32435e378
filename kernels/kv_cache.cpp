#include "kv_cache.h"

#include <sys/mman.h>

#include <cstring>
#include <new>
#include <stdexcept>

#include "matrix.h"

namespace byheart {
namespace {

// Writes zeros over one head's positions from `first` on.
void clear_head(const HeadLayout& layout, int first, uint8_t* head) {
  // `bytes` are rows of 32 positions, each `width` bytes wide.
  const auto clear = [&](uint8_t* rows, size_t bytes, size_t width) {
    for (size_t row = 0; row < bytes; row += kBlockTokens * width)
      std::memset(rows + row + first * width, 0, (kBlockTokens - first) * width);
  };
  uint8_t* keys = head;
  uint8_t* values = head + layout.half_bytes;
  clear(keys, layout.code_bytes, layout.type == KvType::kF16 ? sizeof(Half) : 1);
  clear(values, layout.code_bytes, layout.code_bytes / kBlockTokens);
  for (uint8_t* half : {keys, values})
    clear(half + layout.code_bytes, layout.half_bytes - layout.code_bytes, sizeof(Half));
}

}  // namespace

HeadLayout head_layout(KvType type, int head_size) {
  if (head_size <= 0 || head_size > kMaxHeadSize)
    throw std::invalid_argument("a head size of " + std::to_string(head_size) + " is not supported; the most is 512");
  const int padded = round_up(head_size, kGroup);
  const size_t numbers = size_t(padded) * kBlockTokens;
  const size_t code_bytes = type == KvType::kF16 ? 2 * numbers : type == KvType::kQ8_0 ? numbers : numbers / 2;
  return {type, head_size, padded, code_bytes,
          code_bytes + (type == KvType::kF16 ? 0 : numbers / kGroup * sizeof(Half))};
}

KvCache::KvCache(KvType type, int blocks, const std::vector<LayerShape>& layers) : blocks_(blocks) {
  for (const auto& [heads, head_size] : layers) {
    layers_.push_back({head_layout(type, head_size), heads, block_bytes_});
    block_bytes_ += heads * layers_.back().layout.bytes();
  }
  void* memory =
      mmap(nullptr, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(memory, mapped_bytes(), MADV_HUGEPAGE);
#endif
  memory_ = static_cast<uint8_t*>(memory);
}

KvCache::~KvCache() { munmap(memory_, mapped_bytes()); }

const KvLayer& KvCache::layer(int index) const {
  if (index < 0 || index >= int(layers_.size()) || layers_[index].heads == 0)
    throw std::invalid_argument("layer " + std::to_string(index) + " keeps no keys and values");
  return layers_[index];
}

void KvCache::check_block(int block) const {
  if (block < 0 || block >= blocks_)
    throw std::out_of_range("block " + std::to_string(block) + " is outside the KV cache");
}

void KvCache::place(int block, int where) {
  check_block(where);
  places_.at(block) = where;
}

void KvCache::check_numbered(int block) const {
  if (places_.empty())
    check_block(block);
  else if (block < 0 || block >= int(places_.size()))
    throw std::out_of_range("block " + std::to_string(block) + " is outside the KV cache");
}

void KvCache::copy_block(int from, int to) {
  check_block(from);
  check_block(to);
  std::memmove(start_of(to), start_of(from), block_bytes_);
}

void KvCache::export_block(int block, int tokens, uint8_t* out) const {
  check_block(block);
  if (tokens < 0 || tokens > kBlockTokens)
    throw std::out_of_range("a block has no such position");
  std::memcpy(out, start_of(block), block_bytes_);
  if (tokens == kBlockTokens)
    return;
  for (const KvLayer& layer : layers_)
    for (int head = 0; head < layer.heads; ++head)
      clear_head(layer.layout, tokens, out + layer.head_offset(head));
}

void KvCache::import_block(int block, const uint8_t* bytes) {
  check_block(block);
  std::memcpy(start_of(block), bytes, block_bytes_);
}

}  // namespace byheart
