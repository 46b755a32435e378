// The IQ types of under 4 bits store no single weights, but points of 4 or 8 weights from a grid.
#pragma once

#include <cstdint>

namespace byheart {

// An entry has a level for each of the point's columns: the first four in the low nibbles of its bytes, and
// the others in the high nibbles.
template <int Size> struct Grid {
  uint32_t entries[Size];
};

extern const Grid<4096> kIq1Grid;  // the file's 2,048 points with a positive offset, then with a negative one
extern const Grid<256> kIq2XxsGrid, kIq3XxsGrid;
extern const Grid<512> kIq2XsGrid, kIq3SGrid;
extern const Grid<1024> kIq2SGrid;

}  // namespace byheart
