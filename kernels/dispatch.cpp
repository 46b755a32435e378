#include "dispatch.h"

#include <stdexcept>
#include <utility>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace byheart {

namespace avx512_vnni {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}
namespace portable {
extern const Kernels kKernels;
}

namespace {

std::vector<std::pair<std::string, const Kernels*>> runnable() {
  std::vector<std::pair<std::string, const Kernels*>> sets;
#if defined(__x86_64__)
  // The builtin also asks whether the system saves the registers, which some virtual machines do not.
  unsigned eax, ebx, ecx, edx;
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
    sets.emplace_back("avx512_vnni", &avx512_vnni::kKernels);
  if (has_avx2)
    sets.emplace_back("avx2", &avx2::kKernels);
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    sets.emplace_back("neon", &neon::kKernels);
#elif defined(__aarch64__) && defined(__APPLE__)
  sets.emplace_back("neon", &neon::kKernels);
#endif
  sets.emplace_back("portable", &portable::kKernels);
  return sets;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& set : runnable())
    names.push_back(set.first);
  return names;
}

const Kernels& kernels_for(const std::string& instruction_set) {
  for (const auto& [name, kernels] : runnable())
    if (name == instruction_set)
      return *kernels;
  throw std::invalid_argument("this CPU cannot run the " + instruction_set + " kernels");
}

}  // namespace byheart
