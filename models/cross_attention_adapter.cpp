#include "models/cross_attention_adapter.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "runtime/ops/elementwise.h"
#include "runtime/ops/norm.h"
#include "runtime/random.h"

namespace stapes {
static double knob(const char* name, double fallback) {
  const char* v = getenv(name);
  return v ? atof(v) : fallback;
}

CrossAttentionAdapter::CrossAttentionAdapter(const AdapterShape& shape, const TransformerConfig& decoder)
    : shape_(shape), decoder_(decoder), attention_(decoder.attention) {
  attention_.causal = false;
}

Value CrossAttentionAdapter::memory(Graph& g, Value features) const {
  const Value positions = g.input("frame_positions", {g.type(features).rows, decoder_.width});
  if (knob("X_NORM", 1) != 0) features = Module::trained(g)["projection.norm"].layer_norm(features, 1e-5F);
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
  const int pairs = decoder_.width / 2;
  const double top = knob("X_TOP", 1), range = knob("X_RANGE", 1000), scale = knob("X_SCALE", 1);
  for (const int32_t frames : clip_frames) {
    const size_t first = out.size();
    out.resize(first + static_cast<size_t>(frames) * decoder_.width);
    for (int i = 0; i < pairs; ++i) {
      const std::complex<double> turn = std::polar(1.0, top * std::pow(range, -static_cast<double>(i) / pairs));
      const bool backwards = knob("X_BACK", 0) != 0 && i % 2;
      std::complex<double> phase = scale;
      for (int32_t t = 0; t < frames; ++t, phase *= turn) {
        float* pair = &out[first + static_cast<size_t>(backwards ? frames - 1 - t : t) * decoder_.width + 2 * i];
        pair[0] = static_cast<float>(phase.imag());
        pair[1] = static_cast<float>(phase.real());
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
  if (spec.name.ends_with(".bias") || spec.name.ends_with("output.weight"))
    return std::ranges::fill(values, 0.0F), void();
  if (spec.name.ends_with("norm.weight")) return std::ranges::fill(values, 1.0F), void();
  const double bound = knob("X_INIT", 1) * std::sqrt(3.0 / static_cast<double>(spec.cols));
  Random random(seed);
  for (float& value : values) value = static_cast<float>(bound * (2 * random.uniform() - 1));
}

}  // namespace stapes
