#include "turns.h"

#include <pthread.h>

#include <cfenv>
#include <chrono>
#include <deque>

namespace byheart {
namespace {

using Clock = std::chrono::steady_clock;

// Long beside a wake-up, and short beside the pause that a reader of tokens would notice.
constexpr auto kShare = std::chrono::milliseconds(20);
// An engine keeps its turn while Python plans the next step, or short steps would get less time than long ones.
constexpr auto kLinger = std::chrono::milliseconds(1);

class Cores {
 public:
  void take(const Pool& pool) {
    const auto me = std::this_thread::get_id();
    std::unique_lock lock(mutex_);
    if (holder_ != me) {
      queue_.push_back(me);
      ++waiting;
      const auto is_next = [&] { return queue_.front() == me && !is_busy_; };
      for (changed_.wait(lock, is_next); Clock::now() < free_from_; changed_.wait(lock, is_next))
        changed_.wait_until(lock, Clock::time_point(free_from_));
      queue_.pop_front();
      --waiting;
      holder_ = me;
      share_end_ = Clock::now() + kShare;
    }
    is_busy_ = true;
    running = &pool;
  }

  void leave() {
    std::lock_guard lock(mutex_);
    is_busy_ = false;
    free_from_ = Clock::now();
    if (queue_.empty() || free_from_ < share_end_)
      free_from_ += kLinger;
    else
      holder_ = {};
    changed_.notify_all();
  }

  // For the holder.
  bool is_due() const { return waiting > 0 && Clock::now() >= share_end_; }

  std::atomic<int> waiting{0};
  std::atomic<const Pool*> running{nullptr};

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::thread::id> queue_;
  std::thread::id holder_;  // a thread, and not a pool, since a model and its draft model are one engine
  bool is_busy_ = false;
  Clock::time_point share_end_, free_from_;
};

// Never destroyed, since threads may outlive main. A forked child has none of the threads that held or awaited it.
Cores& cores() {
  static Cores* only = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&cores()) Cores; });
    return new Cores;
  }();
  return *only;
}

}  // namespace

Turn::Turn(Pool& pool) : pool_(pool) {
  std::fesetenv(FE_DFL_ENV);  // another library may have left subnormals flushed to zero
  pool.placement().settle(0);
  if (pool.placement().takes_turns)
    cores().take(pool);
}

Turn::~Turn() {
  if (pool_.placement().takes_turns)
    cores().leave();
}

void Turn::offer() {
  if (pool_.placement().takes_turns && cores().is_due()) {
    cores().leave();
    cores().take(pool_);
  }
}

bool has_lost_turn(const Pool& pool) { return pool.placement().takes_turns && cores().running != &pool; }

}  // namespace byheart
