#include "models/adapters/frame_stack.h"

#include "runtime/ops/elementwise.h"
#include "runtime/ops/sequence.h"

namespace stapes {

Heard FrameStackAdapter::connect(const Module& adapter, Value frames, const Drop& dropout) const {
  Graph& g = adapter.graph();
  const Axis groups = g.type(frames).rows.groups(shape_.stack);
  const Value stacks = reshape(g, dropout(frames), groups, int64_t{shape_.stack} * frame_width_);
  const Value hidden = activate(g, adapter["hidden"].linear(stacks, int64_t{4} * frame_width_), Activation::gelu);
  return {
      .frames = frames, .vector = segment_mean(g, frames), .prefix = adapter["prefix"].linear(hidden, decoder_.width)};
}

}  // namespace stapes
