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
namespace avx_vnni {
extern const Variant kVariant;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace neon_i8mm {
extern const Variant kVariant;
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
#ifdef BYHEART_HAS_avx_vnni
  // Not every compiler's builtin knows it. Leaf 7 gives its last subleaf, and subleaf 1 has the bit.
  constexpr unsigned kAvxVnni = 1 << 4;
  if (has_avx2 && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && eax >= 1 &&
      __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & kAvxVnni)) {
    static const Kernels kernels = with_variant(avx2::kKernels, avx_vnni::kVariant);
    sets.emplace_back("avx_vnni", &kernels);
  }
#endif
  if (has_avx2)
    sets.emplace_back("avx2", &avx2::kKernels);
#elif defined(__aarch64__) && defined(__linux__)
  const bool has_dot_products = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#ifdef BYHEART_HAS_neon_i8mm
  constexpr unsigned long kI8mm = 1 << 13;  // HWCAP2_I8MM, which older headers lack
  if (has_dot_products && (getauxval(AT_HWCAP2) & kI8mm)) {
    static const Kernels kernels = with_variant(neon::kKernels, neon_i8mm::kVariant);
    sets.emplace_back("neon_i8mm", &kernels);
  }
#endif
  if (has_dot_products)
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
