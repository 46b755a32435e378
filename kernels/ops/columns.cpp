// Operations that combine or part the columns of several buffers.
#include <algorithm>

#include "ops.h"

namespace byheart {

Op split(BufferPtr in, int size, BufferPtr even, BufferPtr odd) {
  require(size > 0 && even->width % size == 0 && odd->width == even->width && in->width == 2 * even->width,
          "a split's widths do not match");
  return [=](Step& step) {
    even->resize(step.size());
    odd->resize(step.size());
    step.for_each(step.size(), [&](int row) {
      for (int at = 0; at < even->width; at += size) {
        std::copy_n(in->row(row) + 2 * at, size, even->row(row) + at);
        std::copy_n(in->row(row) + 2 * at + size, size, odd->row(row) + at);
      }
    });
  };
}

Op join(BufferPtr first, BufferPtr second, BufferPtr out) {
  require(out->width == first->width + second->width, "a join's widths do not match");
  return [=](Step& step) {
    out->resize(step.size());
    step.for_each(step.size(), [&](int row) {
      std::copy_n(second->row(row), second->width, std::copy_n(first->row(row), first->width, out->row(row)));
    });
  };
}

Op gate(BufferPtr target, BufferPtr gates, std::optional<Activation> activation) {
  require(gates->width == target->width || gates->width == 1, "a gate's width does not match");
  return [=](Step& step) {
    step.for_each(step.size(), [&](int row) {
      float* x = target->row(row);
      float* factors = gates->row(row);
      if (activation)
        step.kernels.activate(*activation, factors, gates->width);
      if (gates->width == 1)
        std::transform(x, x + target->width, x, [factor = *factors](float value) { return value * factor; });
      else
        std::transform(x, x + target->width, factors, x, std::multiplies());
    });
  };
}

}  // namespace byheart
