// A matrix in the panel layout of weights.h, or a stack of experts' matrices.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "weights.h"

namespace byheart {

constexpr int round_up(int count, int step) { return (count + step - 1) / step * step; }

// What a weight type needs outside the kernels.
struct WeightType {
  const char* name;
  InputKind input;
  int block_columns;
  size_t source_bytes;  // of one row's block, in GGUF
  size_t block_bytes;   // of a panel's block
  // Between one row of a panel and GGUF's bytes or floats. `pack` needs a panel of zeros.
  void (*pack)(const uint8_t* source, int blocks, int row, void* panel);
  void (*read)(const void* panel, int blocks, int row, float* out);

  // Throws where the columns are no whole number of blocks.
  size_t panel_bytes(int columns) const;
};

// In the order of Kernels::multiply.
const std::vector<WeightType>& weight_types();
const WeightType& weight_type(const std::string& name);

// Fills round_up(rows, 16) / 16 panels at `out`; rows past the end are zeros.
void repack(const WeightType&, const uint8_t* source, int rows, int columns, uint8_t* out);

struct Matrix {
  Matrix(const WeightType&, std::shared_ptr<const uint8_t> data, size_t bytes, int experts, int rows, int columns);

  int panels() const { return round_up(rows, kLanes) / kLanes; }
  const uint8_t* panel(int expert, int index) const {
    return data.get() + (size_t(expert) * panels() + index) * panel_bytes;
  }
  void read_row(int row, float* out) const;
  // Some rows of a fused matrix, from a panel's start.
  Matrix slice(int first_row, int count) const;
  Matrix with_bias(std::vector<float> values) const;

  const WeightType* type;
  std::shared_ptr<const uint8_t> data;
  std::vector<float> bias;  // empty, or one for each row of each panel
  int format, experts, rows, columns;
  size_t panel_bytes;
};

}  // namespace byheart
