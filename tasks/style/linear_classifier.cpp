// L-BFGS, preconditioned with an estimate of the Hessian. The entries of a learned vector are strongly correlated, and
// without it the fit takes many times as many passes over the data.
#include "tasks/style/linear_classifier.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tasks/style/lane_sums.h"

namespace stapes {
namespace {

using Vector = std::vector<double>;
using Example = LinearClassifier::Example;

constexpr int kStepsPerRound = 12;  // then the Hessian is estimated again
constexpr int kMaxRounds = 200;
constexpr double kTolerance = 1e-11;  // of the loss: how much a full step may still promise

double dot(const Vector& a, const Vector& b) { return stapes::dot(a.data(), b.data(), static_cast<int>(a.size())); }

void add_scaled(double* to, double scale, const double* from, int count) {
  for (int i = 0; i < count; ++i) to[i] += scale * from[i];
}

void add_scaled(Vector& to, double scale, const Vector& from) {
  add_scaled(to.data(), scale, from.data(), static_cast<int>(to.size()));
}

// x gets a last entry of 1, for the bias.
void standardize(std::span<const float> input, const Vector& means, const Vector& scales, Vector& x) {
  x.resize(input.size() + 1);
  for (size_t i = 0; i < input.size(); ++i) x[i] = (input[i] - means[i]) * scales[i];
  x.back() = 1;
}

void log_probabilities(const Vector& weights, const Vector& x, Vector& logs) {
  const int width = static_cast<int>(x.size());
  logs.resize(weights.size() / x.size());
  for (size_t k = 0; k < logs.size(); ++k) logs[k] = stapes::dot(&weights[k * width], x.data(), width);
  const double top = std::ranges::max(logs);
  double sum = 0;
  for (const double logit : logs) sum += std::exp(logit - top);
  for (double& logit : logs) logit = logit - top - std::log(sum);
}

struct Problem {
  std::span<const Example> examples;
  const Vector& means;
  const Vector& scales;
  double l2;

  int width() const { return static_cast<int>(means.size()) + 1; }
};

struct Point {
  Vector weights, gradient;
  Vector curvatures;  // of each example's loss, averaged over directions among the classes
  double loss = 0;

  Point(const Problem& problem, Vector at) : weights(std::move(at)), gradient(weights.size()) {
    const int width = problem.width();
    for (size_t i = 0; i < weights.size(); ++i) {
      if ((i + 1) % width == 0) continue;
      gradient[i] = problem.l2 * weights[i];
      loss += gradient[i] * weights[i] / 2;
    }
    Vector x, logs;
    for (const Example& example : problem.examples) {
      standardize(example.input, problem.means, problem.scales, x);
      log_probabilities(weights, x, logs);
      loss -= logs[example.label];
      double& curvature = curvatures.emplace_back();
      for (int k = 0; k < std::ssize(logs); ++k) {
        const double p = std::exp(logs[k]);
        curvature += p * (1 - p) / static_cast<double>(logs.size() - 1);
        add_scaled(&gradient[static_cast<size_t>(k) * width], p - (k == example.label ? 1 : 0), x.data(), width);
      }
    }
  }
};

// The Cholesky factor of one Hessian that stands for every class's.
class Preconditioner {
 public:
  Preconditioner(const Problem& problem, const Vector& curvatures)
      : width_(problem.width()), factor_(static_cast<size_t>(width_) * width_) {
    // A few rows for each column will do, if they are drawn in proportion to their curvature.
    const double share = std::accumulate(curvatures.begin(), curvatures.end(), 1e-300) / (6.0 * width_);
    Vector x;
    double carried = 0;
    for (size_t n = 0; n < curvatures.size(); ++n) {
      carried += curvatures[n];
      if (carried < share) continue;
      standardize(problem.examples[n].input, problem.means, problem.scales, x);
      const double weight = std::floor(carried / share) * share;
      for (int i = 0; i < width_; ++i) add_scaled(row(i), weight * x[i], x.data(), i + 1);
      carried -= weight;
    }
    for (int i = 0; i < width_; ++i) {
      for (int j = 0; j < i; ++j) row(i)[j] = (row(i)[j] - stapes::dot(row(i), row(j), j)) / row(j)[j];
      row(i)[i] = std::sqrt(std::max(0.0, row(i)[i] - stapes::dot(row(i), row(i), i)) + problem.l2);
    }
  }

  Vector solve(Vector v) {
    for (double* b = v.data(); b < v.data() + v.size(); b += width_) {
      for (int i = 0; i < width_; ++i) b[i] = (b[i] - stapes::dot(row(i), b, i)) / row(i)[i];
      for (int i = width_ - 1; i >= 0; --i) {
        b[i] /= row(i)[i];
        add_scaled(b, -b[i], row(i), i);
      }
    }
    return v;
  }

 private:
  double* row(int i) { return &factor_[static_cast<size_t>(i) * width_]; }

  int width_;
  Vector factor_;
};

struct Change {
  Vector step, gradient;
};

// The two-loop recursion. The step is minus this.
Vector newton_estimate(Vector v, std::span<const Change> history, Preconditioner& preconditioner) {
  Vector shares(history.size());
  for (size_t i = history.size(); i-- > 0;) {
    shares[i] = dot(history[i].step, v) / dot(history[i].step, history[i].gradient);
    add_scaled(v, -shares[i], history[i].gradient);
  }
  v = preconditioner.solve(std::move(v));
  for (size_t i = 0; i < history.size(); ++i) {
    const auto& [step, gradient] = history[i];
    add_scaled(v, shares[i] - dot(gradient, v) / dot(step, gradient), step);
  }
  return v;
}

// Halves the step until the loss falls by a fair part of what the slope promises.
Point descend(const Problem& problem, const Point& from, const Vector& uphill) {
  for (double length = 1;; length /= 2) {
    Vector weights = from.weights;
    add_scaled(weights, -length, uphill);
    Point to(problem, std::move(weights));
    if (to.loss <= from.loss - 1e-4 * length * dot(uphill, from.gradient) || length < 1e-9) return to;
  }
}

bool minimize(const Problem& problem, Point& point) {
  std::vector<Change> history;
  for (int round = 0; round < kMaxRounds; ++round) {
    Preconditioner preconditioner(problem, point.curvatures);
    // The first rounds move far, and what they learn of the curvature does not last.
    const int kept = round < 3 ? 0 : 4 * kStepsPerRound;
    if (std::ssize(history) > kept) history.erase(history.begin(), history.end() - kept);
    for (int step = 0; step < kStepsPerRound; ++step) {
      const Vector uphill = newton_estimate(point.gradient, history, preconditioner);
      if (dot(uphill, point.gradient) <= kTolerance * std::max(point.loss, 1.0)) return true;
      Point next = descend(problem, point, uphill);
      Change change{next.weights, next.gradient};
      add_scaled(change.step, -1, point.weights);
      add_scaled(change.gradient, -1, point.gradient);
      if (dot(change.step, change.gradient) > 0) history.push_back(std::move(change));
      point = std::move(next);
    }
  }
  return false;
}

}  // namespace

LinearClassifier::LinearClassifier(std::span<const Example> examples, int classes, double l2)
    : means_(examples.front().input.size()), scales_(means_.size()) {
  const auto count = static_cast<double>(examples.size());
  for (const Example& example : examples) {
    for (size_t i = 0; i < means_.size(); ++i) means_[i] += example.input[i];
  }
  for (double& mean : means_) mean /= count;
  for (const Example& example : examples) {
    for (size_t i = 0; i < means_.size(); ++i) scales_[i] += std::pow(example.input[i] - means_[i], 2);
  }
  for (double& scale : scales_) scale = scale > 0 ? std::sqrt(count / scale) : 1;

  // Two classes usually share one weight vector. Here each has half of it, with half the squared norm between them.
  const Problem problem{examples, means_, scales_, classes == 2 ? 2 * l2 : l2};
  Point point(problem, Vector(static_cast<size_t>(classes) * problem.width()));
  has_converged_ = minimize(problem, point);
  weights_ = std::move(point.weights);
}

std::vector<double> LinearClassifier::probabilities(std::span<const float> input) const {
  Vector x, values;
  standardize(input, means_, scales_, x);
  log_probabilities(weights_, x, values);
  for (double& value : values) value = std::exp(value);
  return values;
}

int LinearClassifier::predict(std::span<const float> input) const {
  const Vector values = probabilities(input);
  return static_cast<int>(std::ranges::max_element(values) - values.begin());
}

}  // namespace stapes
