// What an operation works on: the rows of one step, and buffers with a vector of floats for each.
#pragma once

#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <vector>

#include "kernels.h"
#include "matrix.h"
#include "pool.h"

namespace byheart {

// Memory that only grows, and forgets its contents when it does.
class Scratch {
 public:
  template <class T> T* reserve(size_t count) {
    if (count * sizeof(T) > bytes_) {
      memory_.reset();
      bytes_ = 0;
      memory_.reset(::operator new(count * sizeof(T), kAlignment));
      bytes_ = count * sizeof(T);
    }
    return data<T>();
  }
  template <class T> T* data() const { return static_cast<T*>(memory_.get()); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
  };
  std::unique_ptr<void, Free> memory_;
  size_t bytes_ = 0;
};

// Room for a matrix's last panel, and an odd number of cache lines, so that rows fall in different sets.
constexpr int row_stride(int width) { return round_up(width, kLanes) | kLanes; }

// [rows][stride], of which `width` count.
class Buffer {
 public:
  explicit Buffer(int width) : width(width), stride(row_stride(width)) {}
  void resize(int rows) {
    memory_.reserve<float>(size_t(rows) * stride);
    rows_ = rows;
  }
  int rows() const { return rows_; }
  float* row(int index) const { return memory_.data<float>() + size_t(index) * stride; }

  const int width, stride;

 private:
  Scratch memory_;
  int rows_ = 0;
};
using BufferPtr = std::shared_ptr<Buffer>;

struct Row {
  int token, position;
  int end;                         // it attends to the positions below this
  int segment;                     // 1 in the second text of a pair
  const std::vector<int>* blocks;  // its sequence's KV blocks
  bool wants_logits;
};

// One layer's part of every recurrent state: [slots][stride], of which `size` floats are its own.
struct States {
  std::shared_ptr<float> data;
  int slots, size;
  size_t stride;

  float* slot(int index) const { return data.get() + index * stride; }
};

// One sequence's rows, which a recurrent layer reads in order, starting from the state in slot `source`.
struct Run {
  int first_row, count, source;
  // After so many rows the state is written to this slot. Only the last may be `source`, and only if no other
  // run reads that. The rows after the last are drafts.
  std::vector<std::pair<int, int>> saves;
};

class OutputHead;

struct Step {
  Step(const Kernels& kernels, int threads, Placement placement)
      : kernels(kernels), pool(threads, std::move(placement)) {}

  int size() const { return int(rows.size()); }

  // Calls work(index) from 0 to count, on this thread alone where sharing would cost more.
  template <class Work> void for_each(int count, const Work& work) {
    const auto range = [&](int begin, int end, int) {
      for (int index = begin; index < end; ++index)
        work(index);
    };
    if (count < 4)
      range(0, count, 0);
    else
      pool.run(count, range);
  }

  const Kernels& kernels;
  Pool pool;
  int tile_tokens = 0;  // the most tokens that pass a panel together; 0: as many as the cache should hold
  std::vector<Row> rows;
  std::vector<Run> runs;             // of no use once keep_outputs has moved the rows
  std::shared_ptr<OutputHead> head;  // the last that a program reached
  // Shared by all layers; no operation leaves anything here for the next.
  Scratch inputs[3], expert_hidden, expert_outputs, partials, attention;
};

using Op = std::function<void(Step&)>;

inline void require(bool holds, const char* message) {
  if (!holds)
    throw std::invalid_argument(message);
}

}  // namespace byheart
