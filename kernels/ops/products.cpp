#include "products.h"

#include <algorithm>
#include <cstring>

namespace byheart {
namespace {

// The activations that pass one panel after another should stay in the second-level cache. The CPUs
// that have wide tiles have at least 1 MiB of it.
constexpr int kCachedInputBytes = 256 * 1024, kCachedWideInputBytes = 512 * 1024;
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

// Some of a product's tokens. Task t takes the panels t, t + tasks and so on, if a kernel takes several.
struct TokenRun : Product {
  int streams, tasks;

  int panels_of(int task) const { return streams - (task + (streams - 1) * tasks >= weights->panels()); }
};

// The kernel that takes several panels of the matrix with so many tokens, or null.
MultiplyPanels panels_kernel(const Kernels& kernels, const Matrix& matrix, int tokens) {
  return (tokens <= kMaxStreamTokens ? kernels.multiply_streams : kernels.multiply_wide)[matrix.format];
}

void multiply_task(const Kernels& kernels, const Slots& slots, const TokenRun& run, const Matrix& matrix, int task,
                   const Results& out) {
  const Panels panels = {matrix.panel(run.expert, task), run.tasks * matrix.panel_bytes, run.panels_of(task)};
  const Tokens tokens = slots.tokens(matrix, run.first, run.count);
  if (panels.count == 1)
    kernels.multiply[matrix.format](panels.first, matrix.columns, tokens, out.first, out.token_stride);
  else
    panels_kernel(kernels, matrix, run.count)(panels, matrix.columns, tokens, out);
  if (matrix.bias.empty())
    return;
  for (int panel = 0; panel < panels.count; ++panel) {
    const float* bias = &matrix.bias[(run.expert * matrix.panels() + task + panel * run.tasks) * kLanes];
    for (int token = 0; token < run.count; ++token)
      for (int lane = 0; lane < kLanes; ++lane)
        out.first[panel * out.panel_stride + token * out.token_stride + lane] += bias[lane];
  }
}

void multiply_tasks(const Kernels& kernels, const Slots& slots, const TokenRun& run, int begin, int end) {
  float* out = run.out + run.first * run.out_stride;
  if (!run.up) {
    for (int task = begin; task < end; ++task)
      multiply_task(kernels, slots, run, *run.weights, task,
                    {out + task * kLanes, size_t(run.tasks) * kLanes, run.out_stride});
    return;
  }
  // Each matrix is read for as many tasks as these hold, since every change of streams stalls the prefetcher.
  constexpr int kHeld = kWidePanels * kMaxProductTokens * kLanes;
  alignas(64) float gates[kHeld], ups[kHeld];  // [task][panel][token][row]
  const size_t panel_size = run.count * kLanes, task_size = run.streams * panel_size;
  for (int last; begin < end; begin = last) {
    last = std::min(end, begin + int(kHeld / task_size));
    for (auto [matrix, results] : {std::pair(run.weights, +gates), std::pair(run.up, +ups)})
      for (int task = begin; task < last; ++task)
        multiply_task(kernels, slots, run, *matrix, task, {results + (task - begin) * task_size, panel_size, kLanes});
    for (int task = begin; task < last; ++task)
      for (int panel = 0; panel < run.panels_of(task); ++panel) {
        const size_t at = (task - begin) * task_size + panel * panel_size;
        kernels.gate(run.activation, gates + at, ups + at, run.count, out + (task + panel * run.tasks) * kLanes,
                     run.out_stride);
      }
  }
}

// How many of a run's panels one task takes, if each thread has `share` of them.
int panels_in_task(const Kernels& kernels, const Product& run, int share) {
  if (!panels_kernel(kernels, *run.weights, run.count) || (run.up && !panels_kernel(kernels, *run.up, run.count)))
    return 1;
  if (run.count <= kMaxStreamTokens)
    return std::clamp(share / kLeastTasks, 1, kMaxStreams);
  return share >= 2 * kWidePanels ? kWidePanels : 1;  // a wide tile takes as long with fewer panels
}

}  // namespace

void multiply(Step& step, const ProductInput& input, std::span<const Product> products) {
  if (input.rows == 0)
    return;
  const Slots slots(step, input, products);

  int panels = 0;
  for (const Product& product : products)
    panels += product.weights->panels();
  const int share = panels / step.pool.threads();

  // Each product is cut into equal runs of tokens; the pool shares out all their panels.
  std::vector<TokenRun> runs;
  std::vector<int> ends;
  for (Product product : products) {
    const int cached = step.kernels.multiply_wide[product.weights->format] ? kCachedWideInputBytes : kCachedInputBytes;
    const int wanted = step.tile_tokens ? step.tile_tokens : cached / product.weights->columns;
    const int most = std::clamp(wanted / 16 * 16, 16, kMaxProductTokens);
    const int size = round_up((product.count - 1) / ((product.count - 1) / most + 1) + 1, 8);
    for (const int end = product.first + product.count; product.first < end; product.first += size) {
      product.count = std::min(size, end - product.first);
      const int tasks = (product.weights->panels() - 1) / panels_in_task(step.kernels, product, share) + 1;
      const int streams = (product.weights->panels() - 1) / tasks + 1;
      runs.push_back({product, streams, tasks});
      ends.push_back((ends.empty() ? 0 : ends.back()) + tasks);
    }
  }
  step.pool.run(ends.back(), [&](int begin, int end, int) {
    size_t run = std::upper_bound(ends.begin(), ends.end(), begin) - ends.begin();
    for (; begin < end; begin = ends[run++]) {
      const int start = ends[run] - runs[run].tasks;
      multiply_tasks(step.kernels, slots, runs[run], begin - start, std::min(end, ends[run]) - start);
    }
  });
}

}  // namespace byheart
