#include "kv_cache.h"

#include <sys/mman.h>

#include <cstring>
#include <new>
#include <stdexcept>

#include "matrix.h"

namespace byheart {

HeadLayout head_layout(KvType type, int head_size) {
  if (head_size <= 0 || head_size > kMaxHeadSize)
    throw std::invalid_argument("a head size of " + std::to_string(head_size) + " is not supported; the most is 256");
  const int padded = round_up(head_size, kGroup);
  const size_t numbers = size_t(padded) * kBlockTokens;
  const size_t code_bytes = type == KvType::kF16 ? 2 * numbers : type == KvType::kQ8_0 ? numbers : numbers / 2;
  return {type, head_size, padded, code_bytes,
          code_bytes + (type == KvType::kF16 ? 0 : numbers / kGroup * sizeof(Half))};
}

KvCache::KvCache(KvType type, int blocks, int layers, int heads, int head_size)
    : layout(head_layout(type, head_size)),
      blocks(blocks),
      layers(layers),
      heads(heads),
      block_bytes(size_t(layers) * heads * 2 * layout.half_bytes) {
  void* memory =
      mmap(nullptr, blocks * block_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(memory, blocks * block_bytes, MADV_HUGEPAGE);
#endif
  memory_ = static_cast<uint8_t*>(memory);
}

KvCache::~KvCache() { munmap(memory_, blocks * block_bytes); }

void KvCache::check_block(int block) const {
  if (block < 0 || block >= blocks)
    throw std::out_of_range("block " + std::to_string(block) + " is outside the KV cache");
}

void KvCache::copy_block(int from, int to) {
  check_block(from);
  check_block(to);
  std::memmove(head(to, 0, 0), head(from, 0, 0), block_bytes);
}

void KvCache::export_block(int block, int tokens, uint8_t* out) const {
  check_block(block);
  if (tokens < 0 || tokens > kBlockTokens)
    throw std::out_of_range("a block has no such position");
  std::memcpy(out, head(block, 0, 0), block_bytes);
  if (tokens == kBlockTokens)
    return;
  // `bytes` are rows of 32 positions, each `width` bytes wide.
  const auto clear = [&](uint8_t* rows, size_t bytes, size_t width) {
    for (size_t row = 0; row < bytes; row += kBlockTokens * width)
      std::memset(rows + row + tokens * width, 0, (kBlockTokens - tokens) * width);
  };
  for (int half = 0; half < 2 * layers * heads; ++half, out += layout.half_bytes) {
    const size_t key_width = layout.type == KvType::kF16 ? sizeof(Half) : 1;
    clear(out, layout.code_bytes, half % 2 ? layout.code_bytes / kBlockTokens : key_width);
    clear(out + layout.code_bytes, layout.half_bytes - layout.code_bytes, sizeof(Half));
  }
}

void KvCache::import_block(int block, const uint8_t* bytes) {
  check_block(block);
  std::memcpy(head(block, 0, 0), bytes, block_bytes);
}

}  // namespace byheart
