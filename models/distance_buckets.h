// WavLM learns a bias for each head and bucket of distance: one distance to a bucket nearby, and ever more far away.
#pragma once

#include "models/config.h"
#include "models/derived_weight.h"
#include "models/module.h"

namespace stapes {

class DistanceBuckets {
 public:
  DistanceBuckets(const Config& config, int heads);

  // The bias of each distance, [heads, 2 * reach + 1], so that no kernel has to take a logarithm.
  Value table(const Module& model) const;
  DerivedWeight derived_table() const;

 private:
  int bucket_of(int key_minus_query) const;

  int heads_;
  int buckets_;
  int reach_;  // every distance from here on is in the last bucket
};

}  // namespace stapes
