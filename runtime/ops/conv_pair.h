// A waveform's first two convolutions and the norm between them, as one op. The value between them is a hundred times
// the waveform's size, and a kernel need never hold all of it. Models do not emit this: a pass does, where the back end
// has a kernel for it.
#pragma once

#include "runtime/ops/conv.h"

namespace stapes {

// second(norm(first(x))), where the norm is a SegmentNorm or a LayerNorm, with its activation.
// Inputs: x [samples, 1]; the second's weight, and its bias if it has one; the same for the first; the norm's weight
// and bias. The first has no other fused step, and the second has no residual.
struct ConvPair final : Op {
  STAPES_OP("conv_pair");
  static constexpr int32_t kMaxFirstSize = 16;

  struct Norm {
    bool per_segment = false;
    float epsilon = 0;
    Activation activation = Activation::none;
  };

  ConvPair(Conv first_conv, Norm between, Conv second_conv)
      : first(std::move(first_conv)), norm(between), second(std::move(second_conv)) {}

  static bool accepts(int64_t channels, const Conv& first, const Conv& second);
  // Where the first's weight is among the inputs.
  size_t first_weight() const { return second.fused.bias ? 3 : 2; }

  Conv first;
  Norm norm;
  Conv second;
};

}  // namespace stapes
