#include "quant/int8.h"

#include <array>
#include <cassert>
#include <cmath>

#include "kernels/half.h"
#include "quant/cast.h"

namespace stapes {
namespace {

constexpr int64_t kGroup = 32;

// Rounded up, so that no code needs clamping even where f16 is coarse.
uint16_t scale_for(float largest) {
  const uint16_t nearest = f32_to_f16(largest / 127);
  return nearest + (f16_to_f32(nearest) * 127 < largest ? 1 : 0);
}

// Floats near 1.5 * 2^23 are one apart, so the sum rounds to the nearest integer and leaves it in the low bits.
constexpr float kRounder = 0x1.8p23F;
int8_t nearest_code(float value) { return static_cast<int8_t>(std::bit_cast<int32_t>(value + kRounder)); }

// The codes that a group's largest magnitude may get. Each gives the other values new errors, and one set is smallest.
// The first is the plain scale's, and the second is under 127.5 by more than f16 rounds a scale.
constexpr std::array kNearLevels = {127.0F, 127.4F, 126.5F, 126.0F, 125.5F, 125.0F, 124.4F, 123.8F};
// A weight that meets a large input is often small itself, and only a wider range moves its error.
constexpr std::array kWideLevels = {127.0F, 127.4F, 126.2F, 125.4F, 124.6F, 123.7F, 122.8F, 121.8F,
                                    120.7F, 119.5F, 118.2F, 116.9F, 115.5F, 114.1F, 112.6F, 111.0F};

// The scale of least error, among those that move no value further than `bound`. The loop across scales is the one that
// is vectorized, so the sums have the same order on every machine.
template <size_t kCount, class Importance>
uint16_t best_scale(std::span<const float> run, float largest, const std::array<float, kCount>& levels, float bound,
                    const Importance& importance) {
  std::array<float, kCount> steps{};
  std::array<uint16_t, kCount> scales{};
  for (size_t k = 0; k < kCount; ++k) steps[k] = largest / levels[k];
  narrow(steps, DType::f16, scales.data());
  scales[0] = scale_for(largest);
  widen(scales.data(), DType::f16, steps);

  std::array<float, kCount> inverses{};
  std::array<float, kCount> sums{};
  std::array<float, kCount> worst{};
  for (size_t k = 0; k < kCount; ++k) inverses[k] = 1 / steps[k];
  for (size_t i = 0; i < run.size(); ++i) {
    const float value = run[i];
    const float weight = importance(i);
    // Unrolled first, it would not be vectorized.
#pragma GCC unroll 4
    for (size_t k = 0; k < kCount; ++k) {
      const float exact = value * inverses[k];
      const float miss = exact - ((exact + kRounder) - kRounder);
      const float square = miss * miss;
      sums[k] += weight * square;
      worst[k] = worst[k] > square ? worst[k] : square;
    }
  }

  uint16_t best = scales[0];
  float least = sums[0] * steps[0] * steps[0];
  for (size_t k = 1; k < kCount; ++k) {
    // A scale that f16 holds coarsely, or not at all, fails one of these.
    const float square = steps[k] * steps[k];
    const bool fits = largest * inverses[k] < 127.49F && worst[k] * square <= bound * bound;
    const float error = fits ? sums[k] * square : INFINITY;
    best = error < least ? scales[k] : best;
    least = error < least ? error : least;
  }
  return best;
}

}  // namespace

int64_t int8_group(Int8Scales scales, int64_t cols) {
  return scales == Int8Scales::per_group && cols % kGroup == 0 ? kGroup : cols;
}

void quantize_int8(std::span<const float> values, int64_t group, int8_t* codes, uint16_t* scales,
                   std::span<const float> importance) {
  assert(values.size() % group == 0 && importance.size() % group == 0);
  for (size_t start = 0; start < values.size(); start += group) {
    const std::span<const float> run = values.subspan(start, group);
    const float largest = largest_magnitude(run);
    assert(largest <= kInt8Limit);
    if (largest > 0 && !importance.empty()) {
      const float* columns = &importance[start % importance.size()];
      *scales = best_scale(run, largest, kWideLevels, largest, [&](size_t i) { return columns[i]; });
    } else if (largest > 0 && group <= kGroup) {
      *scales = best_scale(run, largest, kNearLevels, largest / 254, [](size_t) { return 1.0F; });
    } else {
      // Over a long row, every nearby scale has much the same error.
      *scales = scale_for(largest);
    }
    const float divisor = largest == 0 ? 1 : f16_to_f32(*scales);
    for (const float value : run) *codes++ = nearest_code(value / divisor);
    ++scales;
  }
}

}  // namespace stapes
