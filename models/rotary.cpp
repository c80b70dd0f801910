#include "models/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "runtime/error.h"

namespace stapes {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// Every scaling slows a pair down by its factor, or by a share of that.
double slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

// Pairs that turn often within the original context are kept, and those that do not are slowed.
void scale_as_llama3(std::span<double> frequencies, const Config& scaling) {
  const double factor = scaling.positive("factor");
  const double context = scaling.positive("original_max_position_embeddings");
  const double few = scaling.positive("low_freq_factor");
  const double many = scaling.positive("high_freq_factor");
  if (many < few) fail("the config's high_freq_factor is {}, below its low_freq_factor, {}", many, few);
  for (double& frequency : frequencies) {
    const double turns = context * frequency / kTurn;
    frequency = slowed(frequency, factor, turns >= many ? 0 : turns <= few ? 1 : (many - turns) / (many - few));
  }
}

// The same idea, with a ramp that is linear in the pair's index. Gives the gain.
double scale_as_yarn(std::span<double> frequencies, const Config& scaling, double base, int max_positions) {
  const double factor = scaling.positive("factor");
  const double context = scaling.positive("original_max_position_embeddings", max_positions);
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_with = [&](double turns) { return pairs * std::log(context / (turns * kTurn)) / std::log(base); };
  const double fast = pair_with(scaling.positive("beta_fast", 32));
  const double slow = pair_with(scaling.positive("beta_slow", 1));
  const bool truncate = scaling.flag("truncate", true);
  const double first = std::max(truncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(truncate ? std::ceil(slow) : slow, 2 * pairs - 1);
  const double ramp = last == first ? 1e-3 : last - first;
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = slowed(frequencies[i], factor, (static_cast<double>(i) - first) / ramp);
  }

  for (const char* key : {"mscale", "mscale_all_dim"}) scaling.expect(key, "null");
  return scaling.positive("attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
}

}  // namespace

Rotary::Rotary(const Config& config, int head_dim, int max_positions) : frequencies(head_dim / 2) {
  if (head_dim % 2 != 0) fail("the config's head_dim is {}, but rotary positions need an even number", head_dim);
  const Config scaling = config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const Config& level : {config, scaling}) level.expect("partial_rotary_factor", "1");
  const double base = scaling.positive("rope_theta", config.positive("rope_theta", 10000));
  for (int i = 0; i < head_dim / 2; ++i) frequencies[i] = std::pow(base, -2.0 * i / head_dim);

  const char* type_key = scaling.has("rope_type") ? "rope_type" : "type";
  const std::string type = scaling.text(type_key, "default");
  if (type == "linear") {
    const double factor = scaling.positive("factor");
    for (double& frequency : frequencies) frequency /= factor;
  } else if (type == "llama3") {
    scale_as_llama3(frequencies, scaling);
  } else if (type == "yarn") {
    gain = static_cast<float>(scale_as_yarn(frequencies, scaling, base, max_positions));
  } else if (type != "default") {
    scaling.refuse(type_key, "default, linear, llama3 or yarn");
  }
}

}  // namespace stapes
