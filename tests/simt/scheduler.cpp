// The fibers, and the order in which they run.
#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <span>

#include "tests/simt/sanitizer.h"
#include "tests/simt/simt.h"

namespace stapes::simt {
namespace {

// The bare context switch. Unlike boost::context::fiber, it can abandon a thread at a fault without unwinding it.
namespace context = boost::context::detail;

constexpr size_t kMaxThreads = 1024;
// The odd size spreads the stacks' tops over the cache's sets.
constexpr size_t kStackBytes = (size_t{64} << 10) + 320;
constexpr int kNanByte = 0xFF;  // repeated, it is a NaN in f32, f16 and bf16
constexpr size_t kCopyBytes = 16;

enum class State : uint8_t { ready, at_warp_instruction, at_barrier, at_counter, exited };

struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Thread {
  context::fcontext_t resume_point = nullptr;
  Region stack;
  State state = State::exited;
  void (*instruction)(const LaneOperands&) = nullptr;
  void* operands = nullptr;
  std::vector<Copy> copies;
  int committed_groups = 0;
  const uint32_t* counter = nullptr;
  uint32_t awaited_count = 0;
};

// A place for one block to run.
struct Block {
  Index index;
  std::vector<Thread> threads;
  std::vector<std::byte> shared;
  std::unique_ptr<std::byte[]> stacks;
  size_t stack_count = 0;

  bool all_are(State state) const { return std::ranges::count(threads, state, &Thread::state) == std::ssize(threads); }
  bool any_is(State state) const { return std::ranges::count(threads, state, &Thread::state) > 0; }
};

class Scheduler {
 public:
  std::string run_grid(const Launch& launch, const std::function<void()>& body) {
    const Index grid = launch.grid;
    const std::vector<unsigned> order = shuffled(grid.x * grid.y * grid.z);
    const size_t resident = launch.cooperative ? order.size() : 1;
    if (blocks_.size() < resident) blocks_.resize(resident);
    body_ = &body;
    fault_ = nullptr;
    place.grid_size = grid;
    place.block_size = launch.threads;
    for (size_t first = 0; first < order.size() && !fault_; first += resident) {
      for (size_t i = 0; i < resident; ++i) start(blocks_[i], order[first + i], launch);
      run_together(std::span(blocks_).first(resident));
    }
    if (!fault_) return "";
    for (const Block& block : blocks_) {
      for (const Thread& thread : block.threads) unpoison(thread.stack);  // of the frames that never returned
    }
    return fault_;
  }

  Thread& current() { return block_->threads[place.thread.x]; }
  std::span<std::byte> shared() { return block_->shared; }
  void set_fault(const char* message) { fault_ = message; }

  // Called by a thread: goes back to the scheduler until it is resumed.
  void suspend(State state) {
    current().state = state;
    void* saved = nullptr;
    leaving_for(own_stack_, state == State::exited ? nullptr : &saved);
    own_resume_point_ = context::jump_fcontext(own_resume_point_, nullptr).fctx;
    arrived_from(own_stack_, saved);
  }

 private:
  static void enter(context::transfer_t from) {
    Scheduler& self = *static_cast<Scheduler*>(from.data);
    self.own_resume_point_ = from.fctx;
    arrived_from(self.own_stack_, nullptr);
    (*self.body_)();
    if (!self.current().copies.empty()) self.fault_ = "a thread exited with asynchronous copies in flight";
    self.suspend(State::exited);
  }

  std::vector<unsigned> shuffled(size_t count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

  void resume(unsigned index) {
    Thread& thread = block_->threads[index];
    place.thread = {index, 0, 0};
    void* saved = nullptr;
    leaving_for(thread.stack, &saved);
    thread.resume_point = context::jump_fcontext(thread.resume_point, this).fctx;
    arrived_from(thread.stack, saved);
  }

  // Until every lane has reached a barrier or a counter, or exited.
  void run_warp(unsigned warp) {
    const std::span<Thread> lanes = std::span(block_->threads).subspan(size_t{warp} * kLanes, kLanes);
    while (true) {
      const unsigned flip = random_() % kLanes;
      for (unsigned i = 0; i < kLanes && !fault_; ++i) {
        if (lanes[i ^ flip].state == State::ready) resume(warp * kLanes + (i ^ flip));
      }
      if (fault_ || std::ranges::count(lanes, State::at_warp_instruction, &Thread::state) == 0) return;
      if (std::ranges::count(lanes, State::at_counter, &Thread::state) > 0) return;
      LaneOperands operands;
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lanes[lane].state != State::at_warp_instruction || lanes[lane].instruction != lanes[0].instruction) {
          fault_ = "only part of a warp reached a warp-wide instruction";
          return;
        }
        operands[lane] = lanes[lane].operands;
        lanes[lane].state = State::ready;
      }
      lanes[0].instruction(operands);
    }
  }

  static void start(Block& block, unsigned number, const Launch& launch) {
    const Index grid = launch.grid;
    block.index = {number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
    // Exactly as large as was asked for, so that AddressSanitizer sees an overrun.
    block.shared = std::vector<std::byte>(launch.shared_bytes, std::byte{kNanByte});
    if (block.stack_count < launch.threads) {
      block.stack_count = launch.threads;
      block.stacks = std::make_unique_for_overwrite<std::byte[]>(block.stack_count * kStackBytes);
    }
    block.threads.resize(launch.threads);
    for (size_t i = 0; i < launch.threads; ++i) {
      Thread& thread = block.threads[i];
      std::byte* bottom = &block.stacks[i * kStackBytes];
      thread.stack = {bottom, kStackBytes};
      thread.resume_point = context::make_fcontext(bottom + kStackBytes, kStackBytes, enter);
      thread.state = State::ready;
      thread.copies.clear();
    }
  }

  // Until it has exited or waits for another block. Gives whether it could run at all.
  bool advance(Block& block) {
    block_ = &block;
    place.block = block.index;
    for (bool moved = false;; moved = true) {
      const bool at_barrier = block.all_are(State::at_barrier);
      for (Thread& thread : block.threads) {
        const bool counted = thread.state == State::at_counter && *thread.counter >= thread.awaited_count;
        if (at_barrier || counted) thread.state = State::ready;
      }
      if (fault_ || !block.any_is(State::ready)) return moved;
      for (const unsigned warp : shuffled(block.threads.size() / kLanes)) run_warp(warp);
      if (!fault_ && block.any_is(State::exited) && block.any_is(State::at_barrier)) {
        fault_ = "only part of a block reached a barrier";
      }
    }
  }

  void run_together(std::span<Block> blocks) {
    while (!fault_ && !std::ranges::all_of(blocks, [](const Block& block) { return block.all_are(State::exited); })) {
      bool moved = false;
      for (const unsigned i : shuffled(blocks.size())) moved |= advance(blocks[i]);
      if (!moved) fault_ = "a block waits for a count that no running block will reach";
    }
  }

  std::vector<Block> blocks_;
  Block* block_ = nullptr;
  const std::function<void()>* body_ = nullptr;
  const char* fault_ = nullptr;
  context::fcontext_t own_resume_point_ = nullptr;
  Region own_stack_;
  std::minstd_rand random_;
};

Scheduler scheduler;

}  // namespace

std::string run_grid(const Launch& launch, const std::function<void()>& thread) {
  const unsigned threads = launch.threads;
  if (threads == 0 || threads > kMaxThreads || threads % kLanes != 0) return "a block must be 1 to 32 whole warps";
  return scheduler.run_grid(launch, thread);
}

void fault(const char* message) {
  scheduler.set_fault(message);
  scheduler.suspend(State::exited);
  std::abort();  // an exited thread is never resumed
}

void* shared_memory() { return scheduler.shared().data(); }

bool is_shared(const void* address, size_t bytes) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(shared_memory());
  return offset < scheduler.shared().size() && offset + bytes <= scheduler.shared().size();
}

void sync_block() { scheduler.suspend(State::at_barrier); }

void wait_for_count(const uint32_t* counter, uint32_t count) {
  scheduler.current().counter = counter;
  scheduler.current().awaited_count = count;
  if (*counter < count) scheduler.suspend(State::at_counter);
}

void sync_warp(void (*instruction)(const LaneOperands&), void* operands) {
  scheduler.current().instruction = instruction;
  scheduler.current().operands = operands;
  scheduler.suspend(State::at_warp_instruction);
}

// The copy may land at any moment before the wait, so until then neither the old bytes nor the new may be read.
void start_copy(void* to, const void* from) {
  Thread& thread = scheduler.current();
  std::memset(to, kNanByte, kCopyBytes);
  thread.copies.push_back({to, from, thread.committed_groups});
}

void commit_copies() { ++scheduler.current().committed_groups; }

void wait_copies(int pending_groups) {
  static constexpr std::array<std::byte, kCopyBytes> kZeros{};
  Thread& thread = scheduler.current();
  std::erase_if(thread.copies, [&](const Copy& copy) {
    const bool due = copy.group < thread.committed_groups - pending_groups;
    if (due) std::memcpy(copy.to, copy.from ? copy.from : kZeros.data(), kCopyBytes);
    return due;
  });
}

}  // namespace stapes::simt
