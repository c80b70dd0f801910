#include "quant/int8.h"

#include <cassert>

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
int8_t nearest_code(float value) { return static_cast<int8_t>(std::bit_cast<int32_t>(value + 0x1.8p23F)); }

}  // namespace

int64_t int8_group(Int8Scales scales, int64_t cols) {
  return scales == Int8Scales::per_group && cols % kGroup == 0 ? kGroup : cols;
}

void quantize_int8(std::span<const float> values, int64_t group, int8_t* codes, uint16_t* scales) {
  assert(values.size() % group == 0);
  for (size_t start = 0; start < values.size(); start += group) {
    const std::span<const float> run = values.subspan(start, group);
    const float largest = largest_magnitude(run);
    assert(largest <= kInt8Limit);
    *scales = scale_for(largest);
    const float divisor = largest == 0 ? 1 : f16_to_f32(*scales);
    for (const float value : run) *codes++ = nearest_code(value / divisor);
    ++scales;
  }
}

}  // namespace stapes
