// Attention, one span of positions at a time.
//
// A span's result is computed by itself and merged into its query's total in order of position, so
// the work can be shared out in any way. Rows that see the same blocks in a span, whether of one
// prompt or of sequences with a common prefix, read them together.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "ops.h"

namespace byheart {
namespace {

// Spans are taken in rounds, so that their results stay in the last-level cache until merged.
constexpr size_t kRoundBytes = 4 << 20;

// Rows `first` to `first + count` of `members` read one span of `blocks`.
struct Readers {
  int span, first, count;
  const std::vector<int>* blocks;
};

class Attention {
 public:
  Attention(Step& step, const Buffer& queries, const KvCache& cache, const KvLayer& layer, float scale, int window,
            const std::vector<float>& sinks)
      : step_(step),
        queries_(queries),
        cache_(cache),
        layer_(layer),
        sinks_(sinks),
        scale_(scale),
        window_(window),
        heads_(queries.width / layer.layout.size),
        group_(heads_ / layer.heads),
        partial_size_(1 + layer.layout.padded_size * sizeof(float) / sizeof(Partial)) {}

  void run(Buffer& out) {
    int spans = 0;
    for (int row = 0; row < step_.size(); ++row)
      spans = std::max(spans, last_span(row) + 1);
    const size_t span_size = size_t(step_.size()) * heads_ * partial_size_;
    const int round = std::clamp(int(kRoundBytes / sizeof(Partial) / span_size), 1, spans);
    partials_ = step_.partials.reserve<Partial>((1 + round) * span_size);
    scratch_ = step_.attention.reserve<AttentionScratch>(step_.pool.threads());

    for (begin_ = 0; begin_ < spans; begin_ += round) {
      const int end = std::min(spans, begin_ + round);
      readers_.clear();
      members_.clear();
      for (int span = begin_; span < end; ++span)
        find_readers(span);
      step_.pool.run(int(readers_.size()) * layer_.heads, [&](int first, int last, int thread) {
        for (int task = first; task < last; ++task)
          attend(task, std::min(task + 1, last - 1), scratch_[thread]);
      });
      step_.for_each(step_.size() * layer_.heads, [&](int task) {
        for (int head = task % layer_.heads * group_, i = 0; i < group_; ++i)
          merge(task / layer_.heads, head + i, end, out);
      });
    }
  }

 private:
  int end_position(int row) const {
    const Row& own = step_.rows[row];
    return window_ ? std::min(own.end, own.position + window_) : own.end;
  }
  int first_position(int row) const { return window_ ? std::max(0, step_.rows[row].position + 1 - window_) : 0; }
  int first_span(int row) const { return first_position(row) / kSpanTokens; }
  int last_span(int row) const { return (end_position(row) - 1) / kSpanTokens; }

  // [total, then the round's spans][row][head]. A row's first span goes straight to its total.
  Partial* partial(int span, int row, int head) const {
    const size_t place = span == first_span(row) ? 0 : 1 + span - begin_;
    return partials_ + ((place * step_.size() + row) * heads_ + head) * partial_size_;
  }

  static bool share_span(const std::vector<int>* a, const std::vector<int>* b, int span) {
    const size_t first = span * kSpanBlocks;
    const size_t end = first + kSpanBlocks;
    return a == b || (a->size() >= end && b->size() >= end && std::equal(&(*a)[first], a->data() + end, &(*b)[first]));
  }

  void find_readers(int span) {
    const size_t start = members_.size();
    for (int row = 0; row < step_.size(); ++row)
      if (first_span(row) <= span && span <= last_span(row))
        members_.push_back(row);
    const auto first_block = [&](int row) { return (*step_.rows[row].blocks)[span * kSpanBlocks]; };
    std::sort(members_.begin() + start, members_.end(),
              [&](int a, int b) { return std::pair(first_block(a), a) < std::pair(first_block(b), b); });
    const int most = std::max(1, kMaxQueries / group_);
    for (size_t member = start; member < members_.size(); ++member) {
      const std::vector<int>* blocks = step_.rows[members_[member]].blocks;
      if (member > start && readers_.back().count < most && share_span(readers_.back().blocks, blocks, span))
        ++readers_.back().count;
      else
        readers_.push_back({span, int(member), 1, blocks});
    }
  }

  using Heads = std::array<const uint8_t*, kSpanBlocks>;

  Heads heads_of(int task) const {
    const Readers& readers = readers_[task / layer_.heads];
    const int head = task % layer_.heads;
    Heads heads;
    for (size_t block = 0; block < kSpanBlocks; ++block) {
      const size_t index = std::min(readers.span * kSpanBlocks + block, readers.blocks->size() - 1);
      heads[block] = cache_.head((*readers.blocks)[index], layer_, head);
    }
    return heads;
  }

  // A task is one KV head of one set of readers.
  void attend(int task, int next_task, AttentionScratch& scratch) const {
    const Readers& readers = readers_[task / layer_.heads];
    const int origin = readers.span * kSpanTokens;
    const Heads heads = heads_of(task), upcoming = heads_of(next_task);
    Query queries[kMaxQueries];
    for (int index = 0, total = readers.count * group_; index < total;) {
      int count = 0;
      for (; count < kMaxQueries && index < total; ++index) {
        const int row = members_[readers.first + index / group_];
        const int head = task % layer_.heads * group_ + index % group_;
        queries[count++] = {queries_.row(row) + head * layer_.layout.size, std::max(first_position(row) - origin, 0),
                            std::min(end_position(row) - origin, kSpanTokens), partial(readers.span, row, head)};
      }
      step_.kernels.attend(layer_.layout, heads.data(), upcoming.data(), queries, count, scale_, scratch);
    }
  }

  void merge(int row, int head, int end, Buffer& out) const {
    Partial* total = partial(first_span(row), row, head);
    for (int span = std::max(begin_, first_span(row) + 1); span < std::min(end, last_span(row) + 1); ++span)
      step_.kernels.merge(layer_.layout, partial(span, row, head), total);
    if (last_span(row) < begin_ || last_span(row) >= end)
      return;
    if (!sinks_.empty())
      total->sum += step_.kernels.exp_sum(&sinks_[head], 1, total->max, nullptr);
    const float* sums = reinterpret_cast<const float*>(total + 1);
    std::transform(sums, sums + layer_.layout.size, out.row(row) + head * layer_.layout.size,
                   [factor = 1 / total->sum](float sum) { return sum * factor; });
  }

  Step& step_;
  const Buffer& queries_;
  const KvCache& cache_;
  const KvLayer& layer_;
  const std::vector<float>& sinks_;
  const float scale_;
  const int window_, heads_, group_;
  const size_t partial_size_;  // with its sums, counted in Partials
  Partial* partials_ = nullptr;
  AttentionScratch* scratch_ = nullptr;
  int begin_ = 0;  // the round's first span
  std::vector<Readers> readers_;
  std::vector<int> members_;
};

}  // namespace

Op store_kv(BufferPtr keys, BufferPtr values, std::shared_ptr<KvCache> cache, int layer) {
  const KvLayer kv = cache->layer(layer);
  const int size = kv.layout.size;
  const int heads = kv.heads;
  require(keys->width == heads * size && values->width == keys->width, "the keys and values do not match the KV cache");
  return [=](Step& step) {
    if (kv.offset == 0)  // the first layer checks the blocks for all
      for (int row = 0; row < step.size(); ++row)
        if (row == 0 || step.rows[row].blocks != step.rows[row - 1].blocks)
          for (int block : *step.rows[row].blocks)
            cache->check_numbered(block);
    // Head by head, because neighbouring positions' keys share cache lines.
    step.for_each(heads * step.size(), [&](int task) {
      const int head = task / step.size();
      const int row = task % step.size();
      const int position = step.rows[row].position;
      constexpr int kRowsAhead = 2;
      if (row + kRowsAhead < step.size())  // a head's rows lie too far apart for the CPU's own prefetcher
        for (int column = head * size; column < (head + 1) * size; column += kLanes) {
          __builtin_prefetch(keys->row(row + kRowsAhead) + column);
          __builtin_prefetch(values->row(row + kRowsAhead) + column);
        }
      step.kernels.store_kv(kv.layout, keys->row(row) + head * size, values->row(row) + head * size,
                            position % kBlockTokens,
                            cache->head((*step.rows[row].blocks)[position / kBlockTokens], kv, head));
    });
  };
}

Op attention(BufferPtr queries, std::shared_ptr<KvCache> cache, int layer, float scale, int window, BufferPtr out,
             std::vector<float> sinks) {
  const KvLayer kv = cache->layer(layer);
  require(queries->width % (kv.heads * kv.layout.size) == 0 && out->width == queries->width && out != queries &&
              window >= 0,
          "the queries do not match the KV cache");
  require(sinks.empty() || int(sinks.size()) * kv.layout.size == queries->width, "the sinks do not match the heads");
  return [=](Step& step) {
    out->resize(step.size());
    if (step.size() > 0)
      Attention(step, *queries, *cache, kv, scale, window, sinks).run(*out);
  };
}

}  // namespace byheart
