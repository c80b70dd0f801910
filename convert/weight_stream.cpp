#include "convert/weight_stream.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <limits>
#include <numeric>

#include "quant/cast.h"
#include "runtime/error.h"
#include "runtime/tensor.h"

namespace stapes {
namespace {

// A block fits in the L2 cache, unless it takes more to use whole cache lines of a transposed source.
constexpr int64_t kBlockValues = 1 << 17;
constexpr int64_t kLeastBlockRows = 32;
// Mapped pages count as resident until they are released.
constexpr int64_t kValuesBetweenReleases = 1 << 24;
// More would wait for the disk, and each holds up to one source tensor in memory.
constexpr int kMaxThreads = 4;

// The magnitude from which a value rounds to infinity, or has no int8 code.
float limit_of(DType dtype) {
  if (dtype == DType::f16) return 65520.0F;
  if (dtype == DType::bf16) return 0x1.FFp127F;
  return dtype == DType::i8 ? kInt8Limit : std::numeric_limits<float>::infinity();
}

// Gives `use` each block of rows in turn.
template <class Use>
void for_each_block(const SourceTensor& tensor, const Use& use) {
  const int64_t cols = tensor.cols();
  const int64_t block_rows = std::min(tensor.rows(), std::max(kLeastBlockRows, kBlockValues / cols));
  std::vector<float> buffer(block_rows * cols);
  int64_t unreleased = 0;
  for (int64_t row = 0; row < tensor.rows(); row += block_rows) {
    const auto block = std::span(buffer).first(std::min(block_rows, tensor.rows() - row) * cols);
    tensor.read(row, block);
    use(block);
    unreleased += std::ssize(block);
    if (unreleased < kValuesBetweenReleases) continue;
    tensor.file.release_pages();
    unreleased = 0;
  }
  if (unreleased >= kBlockValues) tensor.file.release_pages();
}

// What folds weight norm into each column: norms[tap] / |direction[:, tap, :]|.
std::vector<float> column_gains(const SourceTensor& direction, std::span<const float> norms) {
  const size_t cols = direction.cols();
  const size_t channels = cols / norms.size();
  std::vector<double> squares(norms.size());
  for_each_block(direction, [&](std::span<const float> block) {
    for (size_t i = 0; i < block.size(); ++i) squares[i % cols / channels] += static_cast<double>(block[i]) * block[i];
  });
  std::vector<float> gains(cols);
  for (size_t col = 0; col < cols; ++col)
    gains[col] = static_cast<float>(norms[col / channels] / std::sqrt(squares[col / channels]));
  return gains;
}

int thread_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(CPU_COUNT(&allowed), kMaxThreads) : kMaxThreads;
}

}  // namespace

void stream_weight(const MappedWeight& weight, const UseValues& use, const UseValues& see_source) {
  const auto read_whole = [&](const SourceTensor& tensor) {
    std::vector<float> values(tensor.rows() * tensor.cols());
    tensor.read(0, values);
    if (see_source) see_source(values);
    return values;
  };
  if (weight.formula) {
    std::vector<std::vector<float>> sources(weight.parts.size());
    std::ranges::transform(weight.parts, sources.begin(), read_whole);
    return use(blaming(weight.origin, [&] { return weight.formula(sources); }));
  }
  const std::vector<float> gains =
      weight.norms ? column_gains(weight.parts.front(), read_whole(*weight.norms)) : std::vector<float>();
  for (const SourceTensor& part : weight.parts) {
    for_each_block(part, [&](std::span<float> block) {
      if (see_source) see_source(block);
      if (!gains.empty()) {
        for (size_t i = 0; i < block.size(); ++i) block[i] *= gains[i % gains.size()];
      }
      use(block);
    });
  }
}

float check_range(const MappedWeight& weight, std::span<const float> values, DType dtype) {
  const float largest = largest_magnitude(values);
  if (!std::isfinite(largest))
    fail("{} holds {}; the checkpoint is damaged, or its training diverged", weight.origin,
         std::isnan(largest) ? "a NaN" : "an infinity");
  if (largest >= limit_of(dtype)) {
    fail("{} reaches {}, which {} cannot hold; convert with --type {}", weight.origin, largest, name_of(dtype),
         largest < limit_of(DType::bf16) ? "bf16 or f32" : "f32");
  }
  return largest;
}

void for_each_weight(std::span<const StoredWeight> weights, std::string_view task, const ConvertProgress& progress,
                     const std::function<void(size_t index, const Advance&)>& work) {
  const uint64_t total = std::transform_reduce(weights.begin(), weights.end(), uint64_t{0}, std::plus(),
                                               [](const StoredWeight& weight) { return weight.layout.bytes(); });
  std::atomic<uint64_t> done = 0;
  std::atomic<size_t> next = 0;
  const auto take_turns = [&](const ConvertProgress& report) {
    try {
      for (size_t i = next++; i < weights.size(); i = next++) {
        work(i, [&, value_bytes = size_of(weights[i].layout.dtype)](size_t values) {
          if (report) report(task, done, total);
          done += values * value_bytes;
        });
      }
    } catch (...) {
      next = weights.size();  // stops the other threads
      throw;
    }
  };
  std::vector<std::future<void>> helpers(thread_count() - 1);
  for (auto& helper : helpers) helper = std::async(std::launch::async, take_turns, ConvertProgress());
  take_turns(progress);
  for (auto& helper : helpers) helper.get();
  if (progress) progress(task, total, total);
}

}  // namespace stapes
