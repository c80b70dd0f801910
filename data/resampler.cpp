#include "data/resampler.h"

#include <soxr.h>

#include <array>
#include <mutex>

#include "runtime/error.h"

namespace stapes {

Resampler::Resampler(int from_hz, int to_hz) {
  if (from_hz == to_hz) return;
  static std::mutex mutex;  // Designing a filter fills tables that all of soxr shares.
  const std::scoped_lock lock(mutex);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  soxr_error_t error = nullptr;
  soxr_.reset(soxr_create(from_hz, to_hz, 1, &error, nullptr, &quality, nullptr), soxr_delete);
  if (error) fail("cannot resample from {} to {} Hz: {}", from_hz, to_hz, error);
}

void Resampler::push(std::span<const float> samples) {
  if (!soxr_) {
    output_.insert(output_.end(), samples.begin(), samples.end());
  } else if (!samples.empty()) {
    process(samples.data(), samples.size());
  }
}

std::vector<float> Resampler::finish() {
  if (soxr_) process(nullptr, 0);
  return std::move(output_);
}

// No samples at all tells soxr that the input has ended.
void Resampler::process(const float* samples, size_t count) {
  std::array<float, 8192> block;
  for (size_t made = block.size(); count > 0 || made == block.size();) {
    size_t used = 0;
    const soxr_error_t error = soxr_process(soxr_.get(), samples, count, &used, block.data(), block.size(), &made);
    if (error) fail("cannot resample: {}", error);
    output_.insert(output_.end(), block.begin(), block.begin() + made);
    samples += used;
    count -= used;
  }
}

}  // namespace stapes
