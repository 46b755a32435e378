// Models that each use all the cores take turns on them. If the system shared the cores out, every operation
// would wait for the thread that had lost its core, while the others spun.
#pragma once

#include "pool.h"

namespace byheart {

// While it lives, the calling thread has the cores. It does nothing unless the pool's placement takes turns.
class Turn {
 public:
  explicit Turn(Pool&);
  ~Turn();
  Turn(const Turn&) = delete;

  // Between two operations: lets a waiting model run, if this one has had its share.
  void offer();

 private:
  Pool& pool_;
};

// Whether the cores have gone to another pool, so that this one's threads should not spin.
bool has_lost_turn(const Pool&);

}  // namespace byheart
