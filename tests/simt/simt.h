// An emulator that runs CUDA kernels, compiled as plain C++, on one CPU thread.
//
// Each CUDA thread is a fiber. One block runs at a time, to its end or, in a cooperative launch, until it waits for
// another. To bring mistakes out, a warp runs as far ahead as barriers allow, blocks, warps and lanes take their turns
// in a shuffled order, fresh memory holds NaNs, and an asynchronous copy lands only when it is waited for. It says
// nothing about speed, streams, memory fences or the real compiler.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace stapes::simt {

constexpr int kLanes = 32;

struct Index {
  unsigned x, y, z;

  // Implicit, as CUDA's dim3 is.
  constexpr Index(unsigned x_value = 1, unsigned y_value = 1, unsigned z_value = 1)
      : x(x_value), y(y_value), z(z_value) {}
};

// Where the running thread is.
struct Place {
  Index thread, block, block_size, grid_size;
};
inline Place place;

// The machine that the stand-in for the CUDA runtime describes. A test may change it.
struct Machine {
  int driver_version = 13000;
  std::vector<int> cards = {86};  // compute capabilities
  size_t memory_bytes = size_t{1} << 30;
  int multiprocessors = 8;  // so few that small tests outgrow them
};
Machine& machine();
// Of the selected card.
int capability();

struct Launch {
  Index grid;
  unsigned threads = 0;
  size_t shared_bytes = 0;
  bool cooperative = false;  // all the blocks are resident at once
};

// Runs `thread` once for every thread of the grid. Gives the first fault, which ends the run, or else an empty string.
std::string run_grid(const Launch& launch, const std::function<void()>& thread);

// The rest is for code inside a kernel.

// Ends the run.
[[noreturn]] void fault(const char* message);
void* shared_memory();
bool is_shared(const void* address, size_t bytes);
void sync_block();
// Returns once *counter is at least `count`.
void wait_for_count(const uint32_t* counter, uint32_t count);

// Waits for all 32 lanes to arrive with the same instruction, which then runs once on all their operands.
using LaneOperands = std::array<void*, kLanes>;
void sync_warp(void (*instruction)(const LaneOperands&), void* operands);

// The same for an Operands that has a static execute(lane), where lane(i) gives lane i's Operands.
template <class Operands>
void warp_instruction(Operands& own) {
  const auto instruction = [](const LaneOperands& all) {
    Operands::execute([&all](int lane) -> Operands& { return *static_cast<Operands*>(all[lane]); });
  };
  sync_warp(instruction, &own);
}

// Asynchronous copies of 16 bytes. A null source stands for zeros.
void start_copy(void* to, const void* from);
void commit_copies();
void wait_copies(int pending_groups);

}  // namespace stapes::simt
