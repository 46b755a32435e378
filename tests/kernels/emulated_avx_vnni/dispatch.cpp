#include "dispatch.h"

namespace byheart {

namespace avx2 {
extern const Kernels kKernels;
}
namespace emulated {
extern const Variant kVariant;
}

std::vector<std::string> instruction_sets() { return {"avx_vnni"}; }

const Kernels& kernels_for(const std::string&) {
  static const Kernels kernels = with_variant(avx2::kKernels, emulated::kVariant);
  return kernels;
}

}  // namespace byheart
