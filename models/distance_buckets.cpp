#include "models/distance_buckets.h"

#include <algorithm>
#include <cmath>

namespace stapes {
namespace {

constexpr int kMaxReach = 1 << 16;

}  // namespace

DistanceBuckets::DistanceBuckets(const Config& config, int heads)
    : heads_(heads),
      buckets_(config.integer("num_buckets", 320, 4, kMaxReach)),
      reach_(config.integer("max_bucket_distance", 800, 1, kMaxReach)) {
  if (reach_ <= buckets_ / 4) config.refuse("max_bucket_distance", "more than a quarter of num_buckets");
}

int DistanceBuckets::bucket_of(int key_minus_query) const {
  const int each_way = buckets_ / 2;
  const int exact = each_way / 2;
  const int first = key_minus_query > 0 ? each_way : 0;
  const int distance = std::abs(key_minus_query);
  if (distance < exact) return first + distance;
  // Each step is rounded to f32, as in transformers: that decides the distances at the edge of a bucket.
  const auto f32 = [](double value) -> double { return static_cast<float>(value); };
  const double ratio = f32(static_cast<double>(distance) / exact);
  const double share = f32(f32(std::log(ratio)) / f32(std::log(static_cast<double>(reach_) / exact)));
  return first + std::min(each_way - 1, static_cast<int>(f32(exact + f32(share * (each_way - exact)))));
}

Value DistanceBuckets::table(const Module& model) const {
  return model["distances"].weight(heads_, 2 * reach_ + 1, DType::f32);
}

DerivedWeight DistanceBuckets::derived_table() const {
  return {"distances.weight",
          {{"buckets.weight", buckets_, heads_}},
          [self = *this](std::span<const std::vector<float>> sources) {
            std::vector<float> table;
            for (int head = 0; head < self.heads_; ++head) {
              for (int distance = -self.reach_; distance <= self.reach_; ++distance) {
                table.push_back(sources[0][int64_t{self.bucket_of(distance)} * self.heads_ + head]);
              }
            }
            return table;
          }};
}

}  // namespace stapes
