#include "matrix.h"

#include <cstring>
#include <stdexcept>
#include <type_traits>

#include "gguf_blocks.h"
#include "half.h"

namespace byheart {
namespace {

template <int Bits> void put_codes(const uint8_t* codes, int row, Codes<Bits>& out) {
#pragma GCC unroll 8
  for (int quad = 0; quad < 8; ++quad) {
    const Pieces pieces = pieces_of(Bits, quad);
    for (int index = 0; index < pieces.count; ++index) {
      const auto [plane, from, width, to] = pieces.piece[index];
      const uint32_t bits = (read<uint32_t>(codes + 4 * quad) >> to & ((1u << width) - 1) * 0x01010101u) << from;
      const uint32_t merged = read<uint32_t>(out.planes[plane][row]) | bits;
      std::memcpy(out.planes[plane][row], &merged, 4);
    }
  }
}

template <int Bits> int get_code(const Codes<Bits>* groups, int row, int column) {
  const Pieces pieces = pieces_of(Bits, column % kGroup / 4);
  int code = 0;
  for (int index = 0; index < pieces.count; ++index) {
    const auto [plane, from, width, to] = pieces.piece[index];
    code |= (groups[column / kGroup].planes[plane][row][column % 4] >> from & ((1 << width) - 1)) << to;
  }
  return code;
}

template <int Count, int Bits> void put_factors(const auto* factors, int row, Factors<Count, Bits>& out) {
  for (int sub = 0; sub < Count; ++sub)
    out.pairs[sub / 2 * Bits / 8][row][sub % 2] |= int8_t(factors[sub] << sub / 2 * Bits % 8);
}

template <int Count, int Bits> int get_factor(const Factors<Count, Bits>& factors, int row, int sub) {
  const int byte = factors.pairs[sub / 2 * Bits / 8][row][sub % 2];
  return Bits == 8 ? byte : byte >> sub / 2 * Bits % 8 & 15;
}

// A column's value, less the format's zero point.
template <class Format> int get_value(const Block<Format>& block, int row, int column) {
  int code = get_code(block.codes, row, column);
  if constexpr (Format::kHasTable)
    code = Format::kTable[code];
  return int8_t(code) - Format::kZero;
}

template <class Format> void pack_block(const uint8_t* source, int row, Block<Format>& out) {
  if constexpr (Format::kInput == InputKind::kFloats) {
    out.values[row] = read<typename Format::Value>(source);
  } else {
    Fields fields;
    parse(Format{}, source, fields);
    for (int group = 0; group < Format::kColumns / kGroup; ++group)
      put_codes(fields.codes + group * kGroup, row, out.codes[group]);
    out.scale[row] = std::remove_reference_t<decltype(out.scale[row])>(fields.scale);
    if constexpr (Format::kHasMinimum)
      out.minimum[row] = fields.minimum;
    if constexpr (Format::kInput == InputKind::kSupers) {
      if constexpr (Format::kSubs > 1)
        put_factors(fields.sub_scale, row, out.sub_scale);
      if constexpr (Format::kHasMinimum)
        put_factors(fields.sub_minimum, row, out.sub_minimum);
    }
  }
}

template <HasGrid Format> void pack_block(const uint8_t* source, int row, Block<Format>& out) {
  constexpr int kHighBytes = Block<Format>::kHighBytes;
  GridFields fields;
  parse(Format{}, source, fields);
  for (int point = 0; point < Format::kPoints; ++point) {
    const int index = fields.points[point];
    out.low_bits[point * kLanes + row] = uint8_t(index);
    if constexpr (kHighBytes > 0)
      out.high_bits[point % kHighBytes * kLanes + row] |= uint8_t(index >> 8 << point / kHighBytes * Format::kHighBits);
  }
  if constexpr (Format::kHasSigns)
    for (int group = 0; group < kSuper / kGroup; ++group)
      put_codes(fields.signs + group * kGroup, row, out.signs[group]);
  put_factors(fields.sub_scale, row, out.sub_scale);
  out.scale[row] = fields.scale;
}

template <class Format> void pack_row(const uint8_t* source, int blocks, int row, void* panel) {
  for (int block = 0; block < blocks; ++block)
    pack_block(source + block * source_bytes(Format{}), row, static_cast<Block<Format>*>(panel)[block]);
}

template <class Format> float get_weight(const Block<Format>& block, int row, int column) {
  if constexpr (Format::kInput == InputKind::kFloats) {
    return widen(block.values[row]);
  } else if constexpr (Format::kInput == InputKind::kGroups) {
    const float weight = widen(block.scale[row]) * float(get_value(block, row, column));
    if constexpr (Format::kHasMinimum)
      return weight + widen(block.minimum[row]);
    return weight;
  } else {
    const int sub = column / Format::kSubColumns;
    float scale = widen(block.scale[row]);
    if constexpr (Format::kSubs > 1)
      scale *= float(get_factor(block.sub_scale, row, sub));
    const float weight = scale * float(get_value(block, row, column));
    if constexpr (Format::kHasMinimum)
      return weight - widen(block.minimum[row]) * float(get_factor(block.sub_minimum, row, sub));
    return weight;
  }
}

template <HasGrid Format> float get_weight(const Block<Format>& block, int row, int column) {
  constexpr int kHighBytes = Block<Format>::kHighBytes;
  const int point = column / Format::kPointColumns;
  int index = block.low_bits[point * kLanes + row];
  if constexpr (kHighBytes > 0) {
    const int high = block.high_bits[point % kHighBytes * kLanes + row] >> point / kHighBytes * Format::kHighBits;
    index |= high % (1 << Format::kHighBits) << 8;
  }
  int code = Format::kGrid[index] >> (column % 4 * 8 + column % Format::kPointColumns / 4 * 4) & 15;
  if constexpr (Format::kHasSigns)
    code += 8 * get_code(block.signs, row, column);
  const int sub_scale = get_factor(block.sub_scale, row, column / Format::kSubColumns);
  return Format::kUnit * widen(block.scale[row]) * float((2 * sub_scale + 1) * Format::kValues[code]);
}

template <class Format> void read_row(const void* panel, int blocks, int row, float* out) {
  for (int block = 0; block < blocks; ++block)
    for (int column = 0; column < Format::kColumns; ++column)
      *out++ = get_weight(static_cast<const Block<Format>*>(panel)[block], row, column);
}

}  // namespace

#define BYHEART_DESCRIBE(Format)                                                                       \
  {#Format,          Format::kInput,  Format::kColumns, source_bytes(Format{}), sizeof(Block<Format>), \
   pack_row<Format>, read_row<Format>},

const std::vector<WeightType>& weight_types() {
  static const std::vector<WeightType> types = {BYHEART_FORMATS(BYHEART_DESCRIBE)};
  return types;
}

const WeightType& weight_type(const std::string& name) {
  for (const auto& type : weight_types())
    if (name == type.name)
      return type;
  throw std::invalid_argument("the weight type " + name + " is not supported");
}

size_t WeightType::panel_bytes(int columns) const {
  if (columns <= 0 || columns % block_columns)
    throw std::invalid_argument(std::to_string(columns) + " columns are no whole number of " + name + " blocks");
  return columns / block_columns * block_bytes;
}

void repack(const WeightType& type, const uint8_t* source, int rows, int columns, uint8_t* out) {
  const size_t panel_bytes = type.panel_bytes(columns);
  const int blocks = columns / type.block_columns;
  for (int row = 0; row < rows; ++row, source += blocks * type.source_bytes) {
    uint8_t* panel = out + row / kLanes * panel_bytes;
    if (row % kLanes == 0)
      std::memset(panel, 0, panel_bytes);
    type.pack(source, blocks, row % kLanes, panel);
  }
}

Matrix::Matrix(const WeightType& type, std::shared_ptr<const uint8_t> data, size_t bytes, int experts, int rows,
               int columns)
    : type(&type),
      data(std::move(data)),
      format(int(&type - weight_types().data())),
      experts(experts),
      rows(rows),
      columns(columns),
      panel_bytes(type.panel_bytes(columns)) {
  if (experts <= 0 || rows <= 0 || bytes != size_t(experts) * panels() * panel_bytes)
    throw std::invalid_argument("a matrix's bytes do not match its shape");
}

void Matrix::read_row(int row, float* out) const {
  if (row < 0 || row >= rows)
    throw std::out_of_range("row " + std::to_string(row) + " is outside the matrix");
  type->read(panel(0, row / kLanes), columns / type->block_columns, row % kLanes, out);
}

Matrix Matrix::slice(int first_row, int count) const {
  if (experts != 1 || first_row < 0 || first_row % kLanes || count <= 0 || count > rows - first_row)
    throw std::invalid_argument("a fused matrix can be split only at multiples of 16 rows");
  Matrix part = *this;
  part.data = {data, panel(0, first_row / kLanes)};
  part.rows = count;
  if (!bias.empty())
    part.bias.erase(part.bias.begin(), part.bias.begin() + first_row);
  return part;
}

Matrix Matrix::with_bias(std::vector<float> values) const {
  if (values.size() != size_t(experts) * rows)
    throw std::invalid_argument("a bias does not match its matrix");
  Matrix biased = *this;
  biased.bias.assign(size_t(experts) * panels() * kLanes, 0);
  for (size_t expert = 0; expert < size_t(experts); ++expert)
    std::memcpy(&biased.bias[expert * panels() * kLanes], &values[expert * rows], rows * sizeof(float));
  return biased;
}

}  // namespace byheart
