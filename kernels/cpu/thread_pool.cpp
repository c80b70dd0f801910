#include "kernels/cpu/thread_pool.h"

#include <cassert>
#include <chrono>

namespace stapes::cpu {
namespace {

// The gap between two ops of a graph is far shorter than kSpinTime, and the gap between two decode steps is shorter
// than kYieldTime. Yielding costs little on an idle machine, and hands the core over on a busy one.
constexpr std::chrono::microseconds kSpinTime{50};
constexpr std::chrono::microseconds kYieldTime{1000};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

template <class Condition>
void ThreadPool::Signal::wait_until(const Condition& holds) {
  if (holds()) return;
  const auto start = std::chrono::steady_clock::now();
  const auto waited = [start] { return std::chrono::steady_clock::now() - start; };
  for (; waited() < kSpinTime; relax()) {
    if (holds()) return;
  }
  for (; waited() < kYieldTime; std::this_thread::yield()) {
    if (holds()) return;
  }
  // The atomics are sequentially consistent, so either notify sees this sleeper or the sleeper sees the change.
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, holds);
  --sleepers_;
}

void ThreadPool::Signal::notify() {
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
}

ThreadPool::ThreadPool(int threads) : thread_count_(threads) {
  assert(threads >= 1);
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  work_posted_.notify();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Job& job) {
  if (job.tasks <= 1 || workers_.empty()) {
    for (int64_t task = 0; task < job.tasks; ++task) job.call(job.body, task, 0);
    return;
  }
  job_ = job;
  unfinished_ = job.tasks;
  unclaimed_ = job.tasks;
  work_posted_.notify();
  claim_tasks(0);
  work_done_.wait_until([this] { return unfinished_ == 0; });
}

// A thread reads job_ only while it holds an unfinished task, which keeps the caller from posting another job.
void ThreadPool::claim_tasks(int thread) {
  int64_t done = 0;
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--, ++done) {
    job_.call(job_.body, job_.tasks - left, thread);
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) work_done_.notify();
}

void ThreadPool::serve(int thread) {
  while (!stopping_) {
    work_posted_.wait_until([this] { return unclaimed_ > 0 || stopping_; });
    claim_tasks(thread);
  }
}

}  // namespace stapes::cpu
