// Threads that outlive a step. They spin between its operations, and sleep when the engine is idle.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "placement.h"

namespace byheart {

class Pool {
 public:
  explicit Pool(int threads, Placement placement = {});
  ~Pool();

  int threads() const { return threads_; }
  const Placement& placement() const { return placement_; }

  // Calls work(begin, end, thread) on ranges that cover 0 to count. Each thread starts on an equal
  // share, so it reads one run of weights, and the rows that it wrote itself; then it helps the others.
  // The caller takes part, as thread 0, so a thread that lost its core before it began holds nobody up.
  template <class Work> void run(int count, const Work& work) {
    if (count == 1 || (count > 0 && threads_ == 1))
      return work(0, count, 0);
    if (count > 0)
      share(count, &work, [](const void* work, int begin, int end, int thread) {
        (*static_cast<const Work*>(work))(begin, end, thread);
      });
  }

 private:
  using Call = void (*)(const void* work, int begin, int end, int thread);

  struct alignas(8) Range {
    int begin, end;
  };
  // Its owner takes from the front, and other threads from the back.
  struct alignas(128) Share {
    std::atomic<Range> left{Range{0, 0}};
  };

  void share(int count, const void* work, Call call);
  void take_ranges(int thread);
  int take_from(int owner, int thread);
  void serve(int thread);
  void stop();

  const int threads_;
  const Placement placement_;
  std::vector<Share> shares_;
  // Written before the shares are filled, and read only by a thread that has taken from one.
  alignas(64) const void* work_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace byheart
