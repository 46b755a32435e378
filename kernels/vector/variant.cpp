// Compiled in place of table.cpp for a variant of an instruction set.
#include "ceilings.h"
#include "multiply.h"
#include "streams.h"
#ifdef BYHEART_MULTIPLIES_SQUARES
#include "squares.h"
#endif

namespace byheart::BYHEART_ISA {

#ifdef BYHEART_MULTIPLIES_SQUARES
constexpr auto kMakeProducts = make_products<add_square, 2>;

template <class Format> constexpr Multiply own_multiply() {
  if constexpr (FitsSquares<Format>)
    return multiply_squares<Format>;
  return nullptr;
}
#else
constexpr auto kMakeProducts = make_products<>;

template <class Format> constexpr Multiply own_multiply() {
  if constexpr (HasCodes<Format>)
    return multiply<Format>;
  return nullptr;
}
#endif

#define BYHEART_MULTIPLY(Format) own_multiply<Format>(),
#define BYHEART_STREAMS(Format) streams_kernel<Format>(),

// Were this filled in when the library loads, that code could use instructions that the CPU lacks.
extern constinit const Variant kVariant = {
    .multiply = {BYHEART_FORMATS(BYHEART_MULTIPLY)},
    .multiply_streams = {BYHEART_FORMATS(BYHEART_STREAMS)},
    .make_products = kMakeProducts,
};

}  // namespace byheart::BYHEART_ISA
