// The threads that every CPU kernel runs on.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace stapes::cpu {

// Threads claim tasks one at a time, and the caller waits for tasks, not for threads. So a worker that is asleep or has
// lost its core delays nobody: the others do its share.
class ThreadPool {
 public:
  // The caller of for_each counts as one of the threads.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return thread_count_; }

  // Calls body(task, thread) for each task in [0, tasks), with thread in [0, threads()), and returns when all are done.
  // One call at a time. The body must not throw or use the pool.
  template <class Body>
  void for_each(int64_t tasks, const Body& body) {
    run({tasks, &body,
         [](const void* erased, int64_t task, int thread) { (*static_cast<const Body*>(erased))(task, thread); }});
  }

 private:
  struct Job {
    int64_t tasks = 0;
    const void* body = nullptr;
    void (*call)(const void* body, int64_t task, int thread) = nullptr;
  };

  // A place to wait for a condition on atomics: it spins, then offers its core to others, then sleeps.
  class Signal {
   public:
    template <class Condition>
    void wait_until(const Condition& holds);
    void notify();

   private:
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void run(const Job& job);
  void claim_tasks(int thread);
  void serve(int thread);
  void stop();

  // The counters have a cache line each: idle workers poll one, and the caller polls the other.
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  std::atomic<bool> stopping_ = false;
  int thread_count_;
  Job job_;
  std::vector<std::thread> workers_;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  Signal work_posted_;
  Signal work_done_;
};

}  // namespace stapes::cpu
