#include "products.h"

#include <algorithm>
#include <cstring>

namespace byheart {
namespace {

// The activations that pass one panel after another should stay in the second-level cache.
constexpr int kCachedInputBytes = 256 * 1024;
// With fewer tasks for each thread, some threads would wait long for the others' last.
constexpr int kLeastTasks = 8;

// The input in each form that the matrices take.
class Slots {
 public:
  Slots(Step& step, const ProductInput& input, std::span<const Product> products)
      : step_(step), input_(input), columns_(products[0].weights->columns), count_(input.rows * input.copies) {
    for (const Product& product : products) {
      reserve(product.weights->type->input);
      if (product.up)
        reserve(product.up->type->input);
    }
    if (floats_ || groups_ || supers_)
      step.for_each(input.rows, [&](int row) { fill(row); });
  }

  Tokens tokens(const Matrix& weights, int first, int count) const {
    if (weights.type->input == InputKind::kGroups)
      return {groups_ + first, size_t(count_), count};
    if (weights.type->input == InputKind::kSupers)
      return {supers_ + first, size_t(count_), count};
    if (floats_)
      return {floats_ + size_t(first) * columns_, size_t(columns_), count};
    return {input_.data + first * input_.stride, input_.stride, count};
  }

 private:
  void reserve(InputKind kind) {
    Scratch& scratch = step_.inputs[int(kind)];
    const size_t values = size_t(count_) * columns_;
    if (kind == InputKind::kGroups)
      groups_ = scratch.reserve<GroupInput>(values / kGroup);
    else if (kind == InputKind::kSupers)
      supers_ = scratch.reserve<SuperInput>(values / kSuper);
    else if (input_.slots)
      floats_ = scratch.reserve<float>(values);
  }

  void fill(int row) const {
    const float* x = input_.data + row * input_.stride;
    const int* slots = input_.slots ? input_.slots + row * input_.copies : &row;
    const auto quantize = [&](auto kernel, auto* blocks, int block_columns) {
      kernel(x, columns_, blocks + slots[0], count_);
      for (int copy = 1; copy < input_.copies; ++copy)
        for (size_t block = 0; block < size_t(columns_ / block_columns); ++block)
          blocks[block * count_ + slots[copy]] = blocks[block * count_ + slots[0]];
    };
    if (groups_)
      quantize(step_.kernels.quantize_groups, groups_, kGroup);
    if (supers_)
      quantize(step_.kernels.quantize_supers, supers_, kSuper);
    if (floats_)
      for (int copy = 0; copy < input_.copies; ++copy)
        std::copy_n(x, columns_, floats_ + size_t(slots[copy]) * columns_);
  }

  Step& step_;
  const ProductInput& input_;
  const int columns_, count_;
  float* floats_ = nullptr;
  GroupInput* groups_ = nullptr;
  SuperInput* supers_ = nullptr;
};

// Some of a product's tokens. Task t takes the panels t, t + tasks and so on, which are several only for one token.
struct TokenRun : Product {
  int tasks;
};

void multiply_task(const Kernels& kernels, const Slots& slots, const TokenRun& run, int panel) {
  const int panels = (run.weights->panels() - panel - 1) / run.tasks + 1;
  const int results = panels * run.count;  // of 16 rows each
  const auto apply = [&](const Matrix& matrix, float* out, size_t out_stride) {
    const uint8_t* first = matrix.panel(run.expert, panel);
    const Tokens tokens = slots.tokens(matrix, run.first, run.count);
    if (panels == 1)
      kernels.multiply[matrix.format](first, matrix.columns, tokens, out, out_stride);
    else
      kernels.multiply_streams[matrix.format]({first, run.tasks * matrix.panel_bytes, panels}, matrix.columns, tokens,
                                              out, out_stride);
    if (matrix.bias.empty())
      return;
    const float* bias = &matrix.bias[(run.expert * matrix.panels() + panel) * kLanes];
    const int bias_stride = panels == 1 ? 0 : run.tasks * kLanes;
    for (int result = 0; result < results; ++result)
      for (int lane = 0; lane < kLanes; ++lane)
        out[result * out_stride + lane] += bias[result * bias_stride + lane];
  };
  float* out = run.out + run.first * run.out_stride + panel * kLanes;
  const size_t out_stride = panels == 1 ? run.out_stride : run.tasks * kLanes;
  if (!run.up)
    return apply(*run.weights, out, out_stride);
  alignas(64) float gates[kMaxProductTokens * kLanes], ups[kMaxProductTokens * kLanes];
  apply(*run.weights, gates, kLanes);
  apply(*run.up, ups, kLanes);
  kernels.gate(run.activation, gates, ups, results, out, out_stride);
}

bool can_stream(const Kernels& kernels, const Product& product) {
  const auto& by_format = kernels.multiply_streams;
  return product.count == 1 && by_format[product.weights->format] && (!product.up || by_format[product.up->format]);
}

}  // namespace

void multiply(Step& step, const ProductInput& input, std::span<const Product> products) {
  if (input.rows == 0)
    return;
  const Slots slots(step, input, products);

  int panels = 0;
  for (const Product& product : products)
    panels += product.weights->panels();
  const int streams = std::clamp(panels / (kLeastTasks * step.pool.threads()), 1, kMaxStreams);

  // Each product is cut into equal runs of tokens; the pool shares out all their panels.
  std::vector<TokenRun> runs;
  std::vector<int> ends;
  for (Product product : products) {
    const int wanted = step.tile_tokens ? step.tile_tokens : kCachedInputBytes / product.weights->columns;
    const int most = std::clamp(wanted / 16 * 16, 16, kMaxProductTokens);
    const int size = round_up((product.count - 1) / ((product.count - 1) / most + 1) + 1, 8);
    const int tasks = (product.weights->panels() - 1) / (can_stream(step.kernels, product) ? streams : 1) + 1;
    for (const int end = product.first + product.count; product.first < end; product.first += size) {
      product.count = std::min(size, end - product.first);
      runs.push_back({product, tasks});
      ends.push_back((ends.empty() ? 0 : ends.back()) + tasks);
    }
  }
  step.pool.run(ends.back(), [&](int begin, int end, int) {
    size_t run = std::upper_bound(ends.begin(), ends.end(), begin) - ends.begin();
    for (int task = begin; task < end; ++task) {
      if (task == ends[run])
        ++run;
      multiply_task(step.kernels, slots, runs[run], task - (run ? ends[run - 1] : 0));
    }
  });
}

}  // namespace byheart
