// The module byheart.models.huggingface._k_quants. Its types are repeated in _k_quants.pyi.
// It is apart from the core because every backend gets its weights through it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>

#include "k_quants.h"
#include "weights.h"

namespace nb = nanobind;
using namespace byheart;

NB_MODULE(_k_quants, m) {
  using Values = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
  using Bytes = nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>;
  m.def(
      "encode",
      [](const char* type, Values values, Bytes out) {
        const KQuant quant = k_quant(type);
        const size_t blocks = values.size() / kSuper;
        if (values.size() % kSuper || out.size() != blocks * quant.block_bytes)
          throw std::invalid_argument("the values and the bytes are not the same whole blocks");
        nb::gil_scoped_release release;
        quant.encode(values.data(), blocks, out.data());
      },
      nb::arg("type"), nb::arg("values"), nb::arg("out").noconvert());
}
