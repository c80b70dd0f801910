// Gives a program the inputs that Adapter::listen declares, apart from the features.
#pragma once

#include "models/adapters/adapter.h"
#include "runtime/program.h"

namespace stapes {

class AdapterFeed {
 public:
  explicit AdapterFeed(const Adapter& adapter) : adapter_(adapter) {}

  // frames: of each clip. prosody: their codes, packed, which must outlive the run.
  void operator()(Program& program, std::span<const int32_t> frames, std::span<const float> prosody) {
    adapter_.frame_positions(frames, positions_);
    program.set_lengths("frames", frames);
    program.feed("frame_positions", positions_);
    program.feed("prosody", prosody);
  }

 private:
  const Adapter& adapter_;
  std::vector<float> positions_;
};

}  // namespace stapes
