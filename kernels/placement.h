// Where a pool's threads run, and where the pages that they touch first are put.
#pragma once

#include <vector>

namespace byheart {

struct Placement {
  std::vector<int> cpus;     // thread i keeps to cpus[i % size]; empty: wherever the system likes
  std::vector<int> nodes;    // pages go to these NUMA nodes in turn; empty: to the thread's own
  bool takes_turns = false;  // with other pools that do; see turns.h

  // Applies to the calling thread. It is only advice, so a system that refuses it is not an error.
  void settle(int thread) const;
};

}  // namespace byheart
