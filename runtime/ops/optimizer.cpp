#include "runtime/ops/optimizer.h"

#include <algorithm>
#include <cmath>

namespace stapes {

std::vector<ValueType> Accumulate::infer(std::span<const ValueType> in) const {
  require(in[0] == in[1], "operands of one shape");
  return {in[0]};
}

void Accumulate::reference(const Call& call) const {
  for (int64_t i = 0; i < call.in[1].size(); ++i) call.out[0].f32()[i] += call.in[1].f32()[i];
}

std::vector<ValueType> SumSquares::infer(std::span<const ValueType> /*in*/) const { return {{Axis::fixed(1), 1}}; }

void SumSquares::reference(const Call& call) const {
  double sum = 0;
  for (int64_t i = 0; i < call.in[0].size(); ++i) sum += std::pow(double{call.in[0].f32()[i]}, 2);
  call.out[0].f32()[0] = static_cast<float>(sum);
}

std::vector<ValueType> AdamW::infer(std::span<const ValueType> in) const {
  require(in[1] == in[0] && in[2] == in[0] && in[3] == in[0], "w, m, v and g of one shape");
  require(in[4] == ValueType{Axis::fixed(1), 1} && in[5] == ValueType{Axis::fixed(1), 3}, "scalars [1, 1] and [1, 3]");
  return {in[0], in[1], in[2]};
}

void AdamW::reference(const Call& call) const {
  const double norm = std::sqrt(double{call.in[4].f32()[0]});
  if (!std::isfinite(norm)) return;
  const double clip = settings.max_norm > 0 ? std::min(1.0, settings.max_norm / (norm + 1e-6)) : 1;
  const double rate = call.in[5].f32()[0];
  for (int64_t i = 0; i < call.in[0].size(); ++i) {
    float& w = call.out[0].f32()[i];
    float& m = call.out[1].f32()[i];
    float& v = call.out[2].f32()[i];
    const double g = clip * call.in[3].f32()[i];
    m = static_cast<float>(settings.beta1 * double{m} + (1.0 - settings.beta1) * g);
    v = static_cast<float>(settings.beta2 * double{v} + (1.0 - settings.beta2) * g * g);
    const double step =
        m / double{call.in[5].f32()[1]} / (std::sqrt(v / double{call.in[5].f32()[2]}) + settings.epsilon);
    w = static_cast<float>(w * (1 - rate * settings.weight_decay) - rate * step);
  }
}

}  // namespace stapes
