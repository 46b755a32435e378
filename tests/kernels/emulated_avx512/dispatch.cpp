#include "dispatch.h"

namespace byheart {

namespace emulated {
extern const Kernels kKernels;
}

std::vector<std::string> instruction_sets() { return {"avx512_vnni"}; }
const Kernels& kernels_for(const std::string&) { return emulated::kKernels; }

}  // namespace byheart
