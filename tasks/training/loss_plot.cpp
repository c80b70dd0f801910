#include "tasks/training/loss_plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace stapes {
namespace {

constexpr double kLeft = 64, kRight = 700, kTop = 40, kBottom = 370;
constexpr const char* kTrainColour = "#4878a8";
constexpr const char* kDevColour = "#d1600f";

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

struct Scale {
  double last_step = 1;
  double low = INFINITY;  // powers of ten
  double high = -INFINITY;

  void include(const LossPoint& point) {
    last_step = std::max(last_step, point.step);
    low = std::min(low, std::floor(log_loss(point.loss)));
    high = std::max(high, std::floor(log_loss(point.loss)) + 1);
  }
  double x(double step) const { return kLeft + (kRight - kLeft) * step / last_step; }
  double y(double loss) const { return kBottom - (kBottom - kTop) * (log_loss(loss) - low) / (high - low); }
};

std::string label(double x, double y, std::string_view anchor, std::string_view text,
                  std::string_view colour = "#333") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)", x, y, anchor, colour,
                     text) +
         '\n';
}

std::string curve(const Scale& scale, std::span<const LossPoint> points, std::string_view colour) {
  std::string path;
  for (const LossPoint& point : points) path += fmt::format("{:.1f},{:.1f} ", scale.x(point.step), scale.y(point.loss));
  return fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>)", path, colour) + '\n';
}

}  // namespace

std::string loss_plot_svg(std::span<const LossPoint> train, std::span<const LossPoint> dev) {
  const std::vector<LossPoint> means = smoothed(train);
  Scale scale;
  for (const LossPoint& point : means) scale.include(point);
  for (const LossPoint& point : dev) scale.include(point);

  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 420" font-family="sans-serif" font-size="13">)"
      "\n"
      R"(<rect width="730" height="420" fill="white"/>)"
      "\n";
  for (int power = static_cast<int>(std::min(scale.low, 99.0)); power <= scale.high; ++power) {
    const double loss = std::pow(10.0, power);
    svg += curve(scale, {{{0, loss}, {scale.last_step, loss}}}, "#e2e2e2");
    svg += label(kLeft - 8, scale.y(loss) + 4, "end", fmt::format("{:g}", loss));
  }
  const double magnitude = std::pow(10.0, std::floor(std::log10(scale.last_step)));
  const auto tick = static_cast<int64_t>(std::max(1.0, scale.last_step < 3 * magnitude ? magnitude / 2 : magnitude));
  for (int64_t step = 0; step <= static_cast<int64_t>(scale.last_step); step += tick) {
    svg += label(scale.x(static_cast<double>(step)), kBottom + 20, "middle", std::to_string(step));
  }
  svg += label((kLeft + kRight) / 2, kBottom + 42, "middle", "step") + label(kLeft, 24, "start", "loss for each token");
  svg += curve(scale, means, kTrainColour) + label(kRight - 230, 24, "end", "train", kTrainColour);
  if (!dev.empty()) {
    const LossPoint best = std::ranges::min(dev, {}, &LossPoint::loss);
    svg += curve(scale, dev, kDevColour);
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4" fill="{}"/>)", scale.x(best.step), scale.y(best.loss),
                       kDevColour);
    svg += label(kRight, 24, "end", fmt::format("dev: best {:.3f} at step {}", best.loss, best.step), kDevColour);
  }
  return svg + "</svg>\n";
}

}  // namespace stapes
