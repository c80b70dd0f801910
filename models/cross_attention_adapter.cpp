#include "models/cross_attention_adapter.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "runtime/ops/elementwise.h"
#include "runtime/random.h"

namespace stapes {
namespace {

constexpr double kSlowestTurn = 1e-3;  // radians for each frame; the fastest is 1

}  // namespace

CrossAttentionAdapter::CrossAttentionAdapter(const AdapterShape& shape, const TransformerConfig& decoder)
    : shape_(shape), decoder_(decoder), attention_(decoder.attention) {
  attention_.causal = false;
}

Value CrossAttentionAdapter::memory(Graph& g, Value features) const {
  const Value positions = g.input("frame_positions", {g.type(features).rows, decoder_.width});

  const Value projected = Module::trained(g)["projection"].linear(features, decoder_.width);
  return shape_.positions ? add(g, projected, positions) : projected;
}

Value CrossAttentionAdapter::keys_and_values(Graph& g, int layer, Value memory) const {
  return Module::trained(g)["blocks"][layer]["cross_attention.key_value"].linear(memory, 2 * attention_.key_width());
}

Value CrossAttentionAdapter::branch(Graph& g, int layer, Value x, const std::function<Value(Value q)>& attend) const {
  const Module part = Module::trained(g)["blocks"][layer]["cross_attention"];
  const Value q = part["query"].linear(part["norm"].layer_norm(x, decoder_.norm_epsilon), attention_.query_width());
  return part["output"].linear(attend(q), decoder_.width);
}

void CrossAttentionAdapter::frame_positions(std::span<const int32_t> clip_frames, std::vector<float>& out) const {
  out.clear();
  if (!shape_.positions) return;
  const int64_t width = decoder_.width;
  const int64_t pairs = width / 2;
  std::vector<std::complex<double>> turns(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    turns[i] = std::polar(1.0, std::pow(kSlowestTurn, static_cast<double>(i) / static_cast<double>(pairs)));
  }
  for (const int32_t frames : clip_frames) {
    out.resize(out.size() + frames * width);
    float* clip = out.data() + out.size() - frames * width;
    std::vector<std::complex<double>> phases(pairs, 1);
    for (int64_t t = 0; t < frames; ++t) {
      for (int64_t i = 0; i < pairs; ++i) {
        // Every other pair counts from the clip's end, which tells the decoder when to stop.
        float* pair = clip + (i % 2 == 0 ? t : frames - 1 - t) * width + 2 * i;
        pair[0] = static_cast<float>(phases[i].imag());
        pair[1] = static_cast<float>(phases[i].real());
        phases[i] *= turns[i];
      }
    }
  }
}

std::vector<WeightSpec> CrossAttentionAdapter::declared_weights() const {
  Graph g;
  const Value frames = memory(g, g.input("features", {Axis::input("frames"), shape_.encoder_width}));
  for (int layer = 0; layer < decoder_.layers; ++layer) {
    keys_and_values(g, layer, frames);
    branch(g, layer, frames, [](Value q) { return q; });
  }
  return g.weight_specs(/*trained=*/true);
}

void CrossAttentionAdapter::initialize(const WeightSpec& spec, uint64_t seed, std::span<float> values) {
  // Each branch starts silent, so that training starts from the decoder as it was.
  if (spec.rows == 1 || spec.name.ends_with("output.weight")) {
    std::ranges::fill(values, spec.name.ends_with("norm.weight") ? 1.0F : 0.0F);
    return;
  }
  const double bound = std::sqrt(3.0 / static_cast<double>(spec.cols));  // outputs get their inputs' variance
  Random random(seed);
  for (float& value : values) value = static_cast<float>(bound * (2 * random.uniform() - 1));
}

}  // namespace stapes
