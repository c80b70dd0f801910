#pragma once

#include <span>
#include <string>

namespace stapes {

struct LossPoint {
  double step = 0;
  double loss = 0;
};

// Both curves on a logarithmic scale, with the best dev loss marked.
std::string loss_plot_svg(std::span<const LossPoint> train, std::span<const LossPoint> dev);

}  // namespace stapes
