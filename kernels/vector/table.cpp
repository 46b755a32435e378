// Compiled once for each instruction set, with BYHEART_ISA and BYHEART_ISA_HEADER naming it.
#include "attend.h"
#include "ceilings.h"
#include "delta.h"
#include "multiply.h"
#include "quantize.h"
#include "rows.h"
#include "streams.h"
#include "wide.h"

namespace byheart::BYHEART_ISA {

#define BYHEART_MULTIPLY(Format) multiply<Format>,
#define BYHEART_STREAMS(Format) streams_kernel<Format>(),
#define BYHEART_WIDE(Format) wide_kernel<Format>(),

extern const Kernels kKernels = {
    .quantize_groups = quantize_groups,
    .quantize_supers = quantize_supers,
    .multiply = {BYHEART_FORMATS(BYHEART_MULTIPLY)},
    .multiply_streams = {BYHEART_FORMATS(BYHEART_STREAMS)},
    .multiply_wide = {BYHEART_FORMATS(BYHEART_WIDE)},
    .gate = gate,
    .activate = activate,
    .rms_norm = rms_norm,
    .layer_norm = layer_norm,
    .store_kv = store_kv,
    .attend = attend,
    .merge = merge,
    .convolve = convolve,
    .delta_rule = delta_rule,
    .max = max_of,
    .exp_sum = exp_sum,
    .read_lines = read_lines,
    .make_products = make_products<>,
};

}  // namespace byheart::BYHEART_ISA
