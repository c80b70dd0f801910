// Multinomial logistic regression on standardized inputs: scikit-learn's StandardScaler and LogisticRegression.
#pragma once

#include <span>
#include <vector>

namespace stapes {

class LinearClassifier {
 public:
  struct Example {
    std::span<const float> input;  // finite, and all of one width
    int label = 0;
  };

  // Minimizes the summed loss plus l2 / 2 times the squared weights. Each of the classes must have an example.
  // The same examples give the same bits.
  LinearClassifier(std::span<const Example> examples, int classes, double l2);

  bool has_converged() const { return has_converged_; }
  std::vector<double> probabilities(std::span<const float> input) const;
  int predict(std::span<const float> input) const;

 private:
  std::vector<double> means_, scales_;
  std::vector<double> weights_;  // [classes, width + 1], the bias last
  bool has_converged_ = false;
};

}  // namespace stapes
