#include "placement.h"

#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace byheart {

void Placement::settle([[maybe_unused]] int thread) const {
#ifdef __linux__
  thread_local int settled_on = -1;
  if (cpus.empty() || settled_on == cpus[thread % cpus.size()])
    return;
  settled_on = cpus[thread % cpus.size()];
  cpu_set_t set = {};
  CPU_SET(settled_on, &set);
  sched_setaffinity(0, sizeof set, &set);

  // Any thread may take any panel, so no page has a best node, and spreading them uses every node's bandwidth.
  constexpr int kInterleave = 3;
  constexpr int kMostNodes = 64;
  unsigned long mask = 0;
  for (int node : nodes)
    mask |= node < kMostNodes ? 1ul << node : 0;
  if (mask)
    syscall(SYS_set_mempolicy, kInterleave, &mask, kMostNodes + 1);
#endif
}

}  // namespace byheart
