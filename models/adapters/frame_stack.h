// A link whose prefix grows with the clip: neighbouring frames are put side by side, and two layers turn each stack
// into one embedding. It adds nothing to the decoder's blocks, so it stays small beside a large decoder.
#pragma once

#include "models/adapters/adapter.h"

namespace stapes {

class FrameStackAdapter final : public Adapter {
 public:
  FrameStackAdapter(const AdapterShape& shape, const TransformerConfig& decoder)
      : Adapter(shape, decoder, shape.stack_width) {}

  int32_t prefix_rows(int32_t frames) const override { return (frames + shape_.stack - 1) / shape_.stack; }

 private:
  Heard connect(const Module& adapter, Value frames, const Drop& dropout) const override;
};

}  // namespace stapes
