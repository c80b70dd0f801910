#include "tasks/training/loss_plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "tasks/svg_chart.h"

namespace stapes {
namespace {

double log_loss(double loss) { return std::log10(std::max(loss, 1e-6)); }

// Means of neighbouring steps: single steps are noisy, and a long run has too many to draw.
std::vector<LossPoint> smoothed(std::span<const LossPoint> points) {
  const size_t span = points.size() / 200 + 1;
  std::vector<LossPoint> means;
  for (size_t first = 0; first < points.size(); first += span) {
    const std::span<const LossPoint> part = points.subspan(first, std::min(span, points.size() - first));
    LossPoint& mean = means.emplace_back(LossPoint{part.back().step, 0});
    for (const LossPoint& point : part) mean.loss += point.loss / static_cast<double>(part.size());
  }
  return means;
}

SvgChart::Point on_chart(const LossPoint& point) { return {point.step, log_loss(point.loss)}; }

std::vector<SvgChart::Point> curve_of(std::span<const LossPoint> points) {
  std::vector<SvgChart::Point> curve(points.size());
  std::ranges::transform(points, curve.begin(), on_chart);
  return curve;
}

}  // namespace

std::string loss_plot_svg(std::span<const LossPoint> train, std::span<const LossPoint> dev) {
  const std::array curves = {curve_of(smoothed(train)), curve_of(dev)};
  double last_step = 1;
  double low = INFINITY, high = -INFINITY;  // powers of ten
  for (const auto& curve : curves) {
    for (const SvgChart::Point& point : curve) {
      last_step = std::max(last_step, point.x);
      low = std::min(low, std::floor(point.y));
      high = std::max(high, std::floor(point.y) + 1);
    }
  }

  SvgChart chart({"step", 0, last_step}, {"loss for each token", low, high});
  for (int power = static_cast<int>(std::min(low, 99.0)); power <= high; ++power) {
    chart.y_tick(power, fmt::format("{:g}", std::pow(10.0, power)));
  }
  const double magnitude = std::pow(10.0, std::floor(std::log10(last_step)));
  const auto tick = static_cast<int64_t>(std::max(1.0, last_step < 3 * magnitude ? magnitude / 2 : magnitude));
  for (int64_t step = 0; step <= static_cast<int64_t>(last_step); step += tick) {
    chart.x_tick(static_cast<double>(step), std::to_string(step));
  }
  chart.line(curves[0], SvgChart::kBlue);
  if (!dev.empty()) {
    const LossPoint best = std::ranges::min(dev, {}, &LossPoint::loss);
    chart.line(curves[1], SvgChart::kOrange);
    chart.dot(on_chart(best), SvgChart::kOrange);
    chart.legend(fmt::format("dev: best {:.3f} at step {}", best.loss, best.step), SvgChart::kOrange);
  }
  chart.legend("train", SvgChart::kBlue);
  return chart.svg();
}

}  // namespace stapes
