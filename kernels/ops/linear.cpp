#include "ops.h"
#include "products.h"

namespace byheart {
namespace {

void check_shape(const Matrix& matrix, const BufferPtr& in, const BufferPtr& out) {
  require(matrix.experts == 1 && matrix.columns == in->width && matrix.rows == out->width && in != out,
          "a matrix's shape does not match");
}

}  // namespace

Op linear(BufferPtr in, std::vector<std::pair<Matrix, BufferPtr>> outputs) {
  require(!outputs.empty(), "a product needs a matrix");
  for (const auto& [matrix, out] : outputs)
    check_shape(matrix, in, out);
  return [=](Step& step) {
    std::vector<Product> products;
    for (const auto& [matrix, out] : outputs) {
      out->resize(step.size());
      products.push_back({&matrix, 0, 0, step.size(), out->row(0), size_t(out->stride)});
    }
    multiply(step, {in->row(0), size_t(in->stride), step.size()}, products);
  };
}

Op gated_linear(BufferPtr in, Matrix gate, Matrix up, Activation activation, BufferPtr out) {
  check_shape(gate, in, out);
  check_shape(up, in, out);
  return [=](Step& step) {
    out->resize(step.size());
    const Product product = {&gate, 0, 0, step.size(), out->row(0), size_t(out->stride), &up, activation};
    multiply(step, {in->row(0), size_t(in->stride), step.size()}, {&product, 1});
  };
}

}  // namespace byheart
