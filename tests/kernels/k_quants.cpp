// Encodes the floats of one file as the K-quant that is named, and writes the bytes to another.
#include "k_quants.h"

#include <fstream>
#include <vector>

#include "weights.h"

int main(int, char** arguments) {
  const byheart::KQuant quant = byheart::k_quant(arguments[1]);
  std::ifstream in(arguments[2], std::ios::binary);
  std::ofstream out(arguments[3], std::ios::binary);
  std::vector<uint8_t> bytes(quant.block_bytes);
  for (float values[byheart::kSuper]; in.read(reinterpret_cast<char*>(values), sizeof values);) {
    quant.encode(values, 1, bytes.data());
    out.write(reinterpret_cast<char*>(bytes.data()), bytes.size());
  }
}
