// Random inputs that are the same bits with any CPU and compiler.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "matrix.h"

namespace byheart {

// C++ leaves the order of a call's arguments open, so draw at most once in a statement.
class Seeded {
 public:
  // The standard fixes the engine's output, but not that of its distributions.
  int below(int bound) { return int(engine_() % bound); }

  std::vector<int> tokens(int count, int vocabulary) {
    std::vector<int> values(count);
    for (int& value : values)
      value = below(vocabulary);
    return values;
  }

  // From 0.5 to 1.5.
  std::vector<float> floats(int count) {
    std::vector<float> values(count);
    for (float& value : values)
      value = 0.5f + float(below(1 << 20)) * 0x1p-20f;
    return values;
  }

  Matrix matrix(const std::string& type_name, int rows, int columns, int experts = 1) {
    constexpr int kChoices = 101;  // finding a block takes many tries, so each is used many times
    const WeightType& type = weight_type(type_name);
    std::vector<std::vector<uint8_t>> choices(kChoices);
    for (auto& choice : choices)
      choice = block(type);

    const size_t expert_bytes = round_up(rows, kLanes) / kLanes * type.panel_bytes(columns);
    const auto packed = std::make_shared<std::vector<uint8_t>>(experts * expert_bytes);
    for (int expert = 0; expert < experts; ++expert) {
      std::vector<uint8_t> source;
      for (int choice : tokens(rows * columns / type.block_columns, kChoices))
        source.insert(source.end(), choices[choice].begin(), choices[choice].end());
      repack(type, source.data(), rows, columns, packed->data() + expert * expert_bytes);
    }
    return {type, {packed, packed->data()}, packed->size(), experts, rows, columns};
  }

 private:
  // Random bytes whose weights happen to be of a sensible size, which needs no knowledge of the format.
  std::vector<uint8_t> block(const WeightType& type) {
    std::vector<uint8_t> bytes(type.source_bytes), panel(type.block_bytes);
    std::vector<float> weights(type.block_columns);
    const auto all_below = [&](float bound) {
      return std::all_of(weights.begin(), weights.end(), [&](float weight) { return std::fabs(weight) < bound; });
    };
    do {
      for (uint8_t& byte : bytes)
        byte = uint8_t(below(256));
      repack(type, bytes.data(), 1, type.block_columns, panel.data());
      type.read(panel.data(), 1, 0, weights.data());
    } while (!all_below(0.5f) || all_below(0.03f));
    return bytes;
  }

  std::mt19937 engine_;
};

}  // namespace byheart
