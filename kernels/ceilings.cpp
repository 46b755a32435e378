#include "ceilings.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "dispatch.h"
#include "step.h"

namespace byheart {
namespace {

constexpr int kTries = 11;
constexpr size_t kHugePage = 2 << 20;

// Runs work(share) once for each of the pool's threads. The median, as for the steps that are held against it.
template <class Work> double median_seconds(Pool& pool, Work work) {
  std::chrono::duration<double> times[kTries];
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    pool.run(pool.threads(), [&](int begin, int end, int) {
      for (int share = begin; share < end; ++share)
        work(share);
    });
    time = std::chrono::steady_clock::now() - start;
  }
  std::ranges::sort(times);
  return times[kTries / 2].count();
}

}  // namespace

double measure_bandwidth(const std::string& instruction_set, int threads, size_t bytes) {
  const Kernels& kernels = kernels_for(instruction_set);
  Pool pool(threads);
  const size_t each = std::max(bytes / pool.threads() / kHugePage, size_t(1)) * kHugePage;
  const size_t total = each * pool.threads();
  const std::unique_ptr<char, decltype(&free)> memory(static_cast<char*>(aligned_alloc(kHugePage, total)), free);
  if (!memory)
    throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(memory.get(), total, MADV_HUGEPAGE);
#endif
  pool.run(pool.threads(),
           [&](int begin, int end, int) { std::memset(memory.get() + begin * each, 1, (end - begin) * each); });
  double best = 0;
  for (int streams : {1, 2, 4})
    best = std::max(best, total / median_seconds(pool, [&](int share) {
                            kernels.read_lines(memory.get() + share * each, each, streams);
                          }));
  return best;
}

double measure_products(const std::string& instruction_set, int threads) {
  constexpr long kRounds = 4'000'000;
  const Kernels& kernels = kernels_for(instruction_set);
  Pool pool(threads);
  return pool.threads() * kernels.make_products(kRounds) /
         median_seconds(pool, [&](int) { kernels.make_products(kRounds); });
}

}  // namespace byheart
