#include "kernels/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <ctime>

namespace stapes::cpu {
namespace {

using namespace std::chrono_literals;

TEST(ThreadPool, RunsEachTaskOnceAndPublishesItsWrites) {
  for (const int threads : {1, 2, 9}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 3000; ++job) {
      std::vector<int> runs(job % 23);
      pool.for_each(std::ssize(runs), [&](int64_t task, int) { ++runs[task]; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1)) << threads << " threads, job " << job;
    }
  }
}

// Each task waits for all the others to start, so the job ends only if every thread takes one.
TEST(ThreadPool, WakesSleepingWorkersAndGivesEachItsOwnIndex) {
  ThreadPool pool(4);
  for (int job = 0; job < 3; ++job) {
    std::this_thread::sleep_for(10ms);
    std::atomic<int> started = 0;
    std::vector<int> tasks_of_thread(4);
    pool.for_each(4, [&](int64_t, int thread) {
      ++tasks_of_thread.at(thread);
      ++started;
      while (started < 4) std::this_thread::yield();
      // The caller finishes first, and falls asleep too.
      if (thread != 0) std::this_thread::sleep_for(10ms);
    });
    EXPECT_EQ(tasks_of_thread, std::vector<int>(4, 1));
  }
}

TEST(ThreadPool, AnIdlePoolStopsUsingTheProcessor) {
  ThreadPool pool(3);
  pool.for_each(3, [](int64_t, int) {});
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  // Two workers may each spin for 1 ms. Spinning throughout would take 400.
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

}  // namespace
}  // namespace stapes::cpu
