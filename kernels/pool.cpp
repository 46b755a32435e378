#include "pool.h"

#include <algorithm>
#include <cfenv>
#include <chrono>

#include "turns.h"

namespace byheart {
namespace {

// Longer than Python takes between two steps, so that a running engine never pays for a wake-up.
constexpr auto kSpinTime = std::chrono::milliseconds(2);
constexpr int kHelpedThreads = 3;  // if each looked at every share, a large pool would spend its time on that

// Spins for some microseconds, then offers the core to other threads. Returns whether `done` held.
template <class Done> bool spin_briefly(Done done) {
  for (int spin = 0; spin < 256; ++spin) {
    if (done())
      return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

Pool::Pool(int threads, Placement placement)
    : threads_(std::max(threads, 1)), placement_(std::move(placement)), shares_(threads_) {
  try {
    for (int thread = 1; thread < threads_; ++thread)
      workers_.emplace_back(&Pool::serve, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

Pool::~Pool() { stop(); }

void Pool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (auto& worker : workers_)
    worker.join();
}

void Pool::share(int count, const void* work, Call call) {
  work_ = work;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto start = [&](int thread) { return int((int64_t(count) * thread + threads_ - 1) / threads_); };
  for (int thread = threads_ - 1; thread >= 0; --thread)
    shares_[thread].left.store({start(thread), start(thread + 1)}, std::memory_order_release);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  take_ranges(0);
  while (!spin_briefly([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void Pool::take_ranges(int thread) {
  const int owners = thread == 0 ? threads_ : std::min(threads_, 1 + kHelpedThreads);
  int done = 0;
  for (int owner = thread; owner < thread + owners; ++owner)
    done += take_from(owner % threads_, thread);
  if (done > 0)
    unfinished_.fetch_sub(done, std::memory_order_release);
}

// Ranges shrink as a share runs out, so that all threads end together. Returns how much it did.
int Pool::take_from(int owner, int thread) {
  std::atomic<Range>& share = shares_[owner].left;
  int done = 0;
  for (Range left = share.load(std::memory_order_relaxed); left.begin < left.end;) {
    const int size = std::max(1, (left.end - left.begin) / 3);
    const int cut = owner == thread ? left.begin + size : left.end - size;
    const Range front = {left.begin, cut};
    const Range back = {cut, left.end};
    if (!share.compare_exchange_weak(left, owner == thread ? back : front, std::memory_order_acquire))
      continue;
    const Range& taken = owner == thread ? front : back;
    call_(work_, taken.begin, taken.end, thread);
    done += size;
    left = share.load(std::memory_order_relaxed);
  }
  return done;
}

void Pool::serve(int thread) {
  std::fesetenv(FE_DFL_ENV);  // another library may have left subnormals flushed to zero
  placement_.settle(thread);
  const auto called = [&] {
    const Range left = shares_[thread].left;
    return left.begin < left.end || stopping_;
  };
  while (!stopping_) {
    take_ranges(thread);
    if (spin_briefly(called))
      continue;
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_briefly(called)) {
      if (std::chrono::steady_clock::now() < deadline && !has_lost_turn(*this))
        continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, called);
      --sleepers_;
      break;
    }
  }
}

}  // namespace byheart
