// lstm: the recurrence of an LSTM layer, and its gradient. Each runs all its steps in one cooperative launch, for as
// many segments as the card holds at once.
//
// Shapes  Any width and any lengths, all in f32. The gradient overwrites dx.
// Tiling  A team of blocks takes four segments in one direction. A block owns 8 units, a warp one of their gates, and
//         their weights stay in shared memory: at a width of 256, that is 32 blocks with 32 KB each. The team passes
//         each step's results through L2, and meets at a counter. On a card too small for that, the weights that do not
//         fit come from L2, and then a block takes several groups of units in turn. A segment gets the same bits alone
//         or in a batch.
// Bound   Latency: a step is a store, a count, a wait and a load, each a trip to L2.
#include <algorithm>

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/reduce.cuh"

namespace stapes::cuda {
namespace {

constexpr int kGates = 4;
constexpr int kUnits = 8;
constexpr int kSegments = kWarpSize / kUnits;  // so that a lane finishes one unit of one segment
constexpr int kThreads = kGates * kWarpSize;
// An H100 then holds both directions of 32 segments at a width of 256.
[[maybe_unused]] constexpr int kBlocksPerMultiprocessor = 4;
constexpr int kPanelDepth = 4 * kWarpSize;
constexpr int kPanelsInFlight = 2;   // so that a width of 256 waits for L2 once
constexpr int kCounterSpacing = 32;  // a cache line for each team

// The weights of a group of units, for 128 steps of their sums.
struct Panel {
  Floats<4> at[kGates][kUnits][kWarpSize];
};

// What those weights multiply: 128 elements of a result of the step before, for each of a team's segments.
struct alignas(Panel) Carried {
  float at[kSegments][kPanelDepth];
};

// The panels that the block keeps follow it.
struct alignas(Panel) Shared {
  float sums[kGates][kWarpSize];
};

// The sizes of a launch, and its scratch.
struct Plan {
  Segments segments;
  int directions;
  int width;
  int groups;  // of units, in a direction
  int depth;   // the panels of a group
  int tiles;   // of segments
  int kept_panels = 0;
  Panel* panels = nullptr;     // [directions, groups, depth]
  Carried* carried = nullptr;  // [teams, 2, kGates, depth]: steps take turns with two, which start as zeros
  uint32_t* counters = nullptr;
  float* d_cells = nullptr;  // [segments, directions * width]

  explicit Plan(const Recurrence& r)
      : segments(r.segments),
        directions(r.directions),
        width(static_cast<int>(r.w.cols)),
        groups(static_cast<int>(ceil_div(width, kUnits))),
        depth(static_cast<int>(ceil_div(width, kPanelDepth))),
        tiles(static_cast<int>(ceil_div(segments.count, kSegments))) {}

  int64_t panel_floats() const { return int64_t{directions} * groups * depth * kGates * kUnits * kPanelDepth; }
  int64_t carried_floats() const { return int64_t{directions} * tiles * 2 * kGates * depth * kSegments * kPanelDepth; }
  int64_t counter_words() const { return int64_t{directions} * tiles * kCounterSpacing; }
  size_t shared_bytes() const { return sizeof(Shared) + kept_panels * sizeof(Panel); }
};

// One unit at one step of one segment. Steps and `heading` are in the order that the kernel takes.
struct Place {
  int segment;
  int row;
  int heading;  // from a row to the next step's
  bool is_first;
  bool is_last;
  int state_col;
  int gate_col;  // of the first gate
};

struct ForwardCell {
  static constexpr bool kIsGradient = false;
  static constexpr int kVectors = 1;  // all the gates read h
  Matrix x, gates, cells, h;

  struct Operands {
    Floats<kGates> x;
    float cell_before;
  };

  __device__ Operands fetch(const Plan& plan, const Place& at) const {
    Operands in;
#pragma unroll
    for (int g = 0; g < kGates; ++g) in.x[g] = *address_of(x, at.row, at.gate_col + g * plan.width);
    in.cell_before = at.is_first ? 0 : *address_of(cells, at.row - at.heading, at.state_col);
    return in;
  }

  __device__ Floats<kVectors> finish(const Plan& plan, const Place& at, const Operands& in,
                                     const Floats<kGates>& sums) const {
    const Floats<kGates> z = in.x + sums;
    const Floats<kGates> gate = {{sigmoid(z[0]), sigmoid(z[1]), tanhf(z[2]), sigmoid(z[3])}};
    const float cell = gate[1] * in.cell_before + gate[0] * gate[2];
    const float state = gate[3] * tanhf(cell);
    *address_of(h, at.row, at.state_col) = state;
    *address_of(cells, at.row, at.state_col) = cell;
#pragma unroll
    for (int g = 0; g < kGates; ++g) *address_of(gates, at.row, at.gate_col + g * plan.width) = gate[g];
    return {{state}};
  }
};

// It takes the forward pass's steps from the last to the first, with each gate's weights transposed.
struct GradientCell {
  static constexpr bool kIsGradient = true;
  static constexpr int kVectors = kGates;  // each reads its own part of dx
  Matrix dh, gates, cells, dx;

  struct Operands {
    Floats<kGates> gate;
    float dh, d_cell, cell, cell_before;
  };

  __device__ float& d_cell(const Plan& plan, const Place& at) const {
    return plan.d_cells[at.segment * cells.cols + at.state_col];
  }

  __device__ Operands fetch(const Plan& plan, const Place& at) const {
    Operands in;
#pragma unroll
    for (int g = 0; g < kGates; ++g) in.gate[g] = *address_of(gates, at.row, at.gate_col + g * plan.width);
    in.dh = *address_of(dh, at.row, at.state_col);
    in.d_cell = at.is_first ? 0 : d_cell(plan, at);
    in.cell = *address_of(cells, at.row, at.state_col);
    in.cell_before = at.is_last ? 0 : *address_of(cells, at.row + at.heading, at.state_col);
    return in;
  }

  __device__ Floats<kVectors> finish(const Plan& plan, const Place& at, const Operands& in,
                                     const Floats<kGates>& sums) const {
    const auto [input, forget, candidate, output] = in.gate.at;
    const float d_state = in.dh + ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    const float squashed = tanhf(in.cell);
    const float dc = in.d_cell + d_state * output * (1 - squashed * squashed);
    const Floats<kGates> d_gate = {{dc * candidate * input * (1 - input), dc * in.cell_before * forget * (1 - forget),
                                    dc * input * (1 - candidate * candidate),
                                    d_state * squashed * output * (1 - output)}};
#pragma unroll
    for (int g = 0; g < kGates; ++g) *address_of(dx, at.row, at.gate_col + g * plan.width) = d_gate[g];
    d_cell(plan, at) = dc * forget;
    return d_gate;
  }
};

// sums[segment * kUnits + unit] gains this lane's four terms, for this warp's gate.
__device__ void multiply_panel(float (&sums)[kWarpSize], const Panel& panel, const Floats<4> (&carried)[kSegments]) {
#pragma unroll
  for (int unit = 0; unit < kUnits; ++unit) {
    const auto weights = load_aligned<Floats<4>>(&panel.at[warp_index()][unit][lane_index()]);
#pragma unroll
    for (int i = 0; i < 4 * kSegments; ++i) sums[i / 4 * kUnits + unit] += weights[i % 4] * carried[i / 4][i % 4];
  }
}

// This warp's gate's weights times its vector, for the lane's unit and segment. The lanes share out the sum, and each
// multiplies its part for every unit and segment.
__device__ float recurrent_sum(const Plan& plan, const Panel* kept, const Panel* all, const Carried* vector) {
  float sums[kWarpSize] = {};
  for (int first = 0; first < plan.depth; first += kPanelsInFlight) {
    Floats<4> carried[kPanelsInFlight][kSegments];
#pragma unroll
    for (int p = 0; p < kPanelsInFlight; ++p) {
      const Carried& piece = vector[min(first + p, plan.depth - 1)];
#pragma unroll
      for (int s = 0; s < kSegments; ++s) carried[p][s] = load_aligned<Floats<4>>(&piece.at[s][lane_index() * 4]);
    }
#pragma unroll
    for (int p = 0; p < kPanelsInFlight; ++p) {
      const int panel = first + p;
      if (panel < plan.depth) multiply_panel(sums, panel < plan.kept_panels ? kept[panel] : all[panel], carried[p]);
    }
  }
  return sum_for_own_lane(sums);
}

// The grid is [a team's blocks, directions, tiles]. The first warp finishes the units and speaks for the block.
template <class Cell>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    recurrence_kernel(Cell cell, Plan plan, int first_tile) {
  const int tile = first_tile + static_cast<int>(blockIdx.z);
  const int direction = static_cast<int>(blockIdx.y);
  const int heading = (direction == 0) != Cell::kIsGradient ? 1 : -1;
  const auto panels_of = [&](int64_t group) { return plan.panels + (direction * plan.groups + group) * plan.depth; };
  const int64_t team = tile * plan.directions + direction;
  const auto vector_for = [&](int step, int index) {
    return plan.carried + ((team * 2 + step % 2) * kGates + index) * plan.depth;
  };
  uint32_t* counter = plan.counters + team * kCounterSpacing;
  auto& shared = shared_memory<Shared>();
  auto* kept = reinterpret_cast<Panel*>(&shared + 1);
  for (int i = 0; i < plan.kept_panels * kUnits; ++i) {
    const auto piece = [&](Panel* panels) { return &panels[i / kUnits].at[warp_index()][i % kUnits][lane_index()]; };
    ptx::copy_async(piece(kept), piece(panels_of(blockIdx.x)), true);
  }
  ptx::commit_copies();
  ptx::wait_copies<0>();

  const int segment = tile * kSegments + lane_index() / kUnits;
  const RowRange rows = segment < plan.segments.count ? rows_of(plan.segments, segment) : RowRange{};
  const auto steps = static_cast<int>(reduce_lanes<Max>(static_cast<uint32_t>(rows.count)));
  for (int step = 0; step < steps; ++step) {
    const int row = static_cast<int>(rows.first) + (heading > 0 ? step : rows.count - 1 - step);
    for (int group = static_cast<int>(blockIdx.x); group < plan.groups; group += static_cast<int>(gridDim.x)) {
      const int unit = group * kUnits + lane_index() % kUnits;
      const Place at = {.segment = segment,
                        .row = row,
                        .heading = heading,
                        .is_first = step == 0,
                        .is_last = step == rows.count - 1,
                        .state_col = direction * plan.width + unit,
                        .gate_col = direction * kGates * plan.width + unit};
      const bool finishes = warp_index() == 0 && step < rows.count && unit < plan.width;
      // No other block writes these, so they load during the wait.
      const auto operands = finishes ? cell.fetch(plan, at) : typename Cell::Operands{};
      if (thread_index() == 0) ptx::wait_for_count(counter, step * gridDim.x);
      __syncthreads();  // the team has finished the last step, and the last sums are used up

      shared.sums[warp_index()][lane_index()] =
          recurrent_sum(plan, kept, panels_of(group), vector_for(step, warp_index() % Cell::kVectors));
      __syncthreads();
      if (!finishes) continue;
      Floats<kGates> sums;
#pragma unroll
      for (int g = 0; g < kGates; ++g) sums[g] = shared.sums[g][lane_index()];
      const Floats<Cell::kVectors> results = cell.finish(plan, at, operands, sums);
#pragma unroll
      for (int i = 0; i < Cell::kVectors; ++i) {
        vector_for(step + 1, i)[unit / kPanelDepth].at[lane_index() / kUnits][unit % kPanelDepth] = results[i];
      }
    }
    __syncwarp();
    if (thread_index() == 0) ptx::count_up(counter);
  }
}

// Lays w out as panels, padded with zeros.
void pack_weights(Stream stream, const Matrix& w, bool transposed, const Plan& plan) {
  auto* packed = reinterpret_cast<float*>(plan.panels);
  for_each(stream, plan.panel_floats(), [=] __device__(int64_t index) {
    const auto line = static_cast<int>(index / kPanelDepth);
    const int panel = line / (kGates * kUnits);
    const int group = panel / plan.depth;
    const int gate = group / plan.groups * kGates + line / kUnits % kGates;
    const int unit = group % plan.groups * kUnits + line % kUnits;
    const int k = panel % plan.depth * kPanelDepth + static_cast<int>(index % kPanelDepth);
    const bool inside = unit < plan.width && k < plan.width;
    packed[index] = inside ? *address_of(w, gate * plan.width + (transposed ? k : unit), transposed ? unit : k) : 0;
  });
}

template <class Cell>
void run_recurrence(Stream stream, const Recurrence& r, const Cell& cell, float* scratch) {
  Plan plan(r);
  plan.panels = reinterpret_cast<Panel*>(scratch);
  float* zeroed = scratch + plan.panel_floats();
  const int64_t zeroed_floats = plan.carried_floats() + plan.counter_words();
  plan.carried = reinterpret_cast<Carried*>(zeroed);
  plan.counters = reinterpret_cast<uint32_t*>(zeroed + plan.carried_floats());
  plan.d_cells = zeroed + zeroed_floats;
  pack_weights(stream, r.w, Cell::kIsGradient, plan);
  cudaMemsetAsync(zeroed, 0, zeroed_floats * sizeof(float), stream);

  // Keep as many panels as leave room for a block for every group. So a block with several groups keeps none.
  const auto room = [&] {
    return resident_blocks(recurrence_kernel<Cell>, kThreads, plan.shared_bytes()) / r.directions;
  };
  plan.kept_panels = plan.depth;
  while (plan.kept_panels > 0 && room() < plan.groups) --plan.kept_panels;
  const int blocks = std::max(room(), 1);
  const int team_size = std::min(plan.groups, blocks);
  const int teams = blocks / team_size;
  for (int first_tile = 0; first_tile < plan.tiles; first_tile += teams) {
    const Grid grid = {team_size, r.directions, std::min(teams, plan.tiles - first_tile)};
    launch(stream, recurrence_kernel<Cell>,
           {.blocks = grid, .threads = kThreads, .shared_bytes = plan.shared_bytes(), .cooperative = true}, cell, plan,
           first_tile);
  }
}

}  // namespace

int64_t lstm_scratch(const Recurrence& r) {
  const Plan plan(r);
  return plan.panel_floats() + plan.carried_floats() + plan.counter_words() + r.segments.count * r.cells.cols;
}

void lstm(Stream stream, const Recurrence& r, const Matrix& x, float* scratch, const Matrix& h) {
  run_recurrence(stream, r, ForwardCell{x, r.gates, r.cells, h}, scratch);
}

void lstm_grad(Stream stream, const Recurrence& r, const Matrix& dh, float* scratch, const Matrix& dx) {
  run_recurrence(stream, r, GradientCell{dh, r.gates, r.cells, dx}, scratch);
}

}  // namespace stapes::cuda
