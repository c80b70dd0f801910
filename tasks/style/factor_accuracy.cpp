#include "tasks/style/factor_accuracy.h"

namespace stapes {

std::vector<Score> factor_accuracies(std::span<const std::string> captions, std::span<const Factors> truths,
                                     const FactorValues& known) {
  struct Tally {
    double right = 0, rows = 0;
  };
  std::map<std::string, Tally> tallies;
  Factors names;
  for (size_t i = 0; i < captions.size(); ++i) {
    const Factors named = read_factors(captions[i], known);
    for (const auto& [name, value] : truths[i]) {
      Tally& tally = tallies[name];
      if (tally.rows++ == 0) names.emplace_back(name, "");
      if (value_of(named, name) == value) ++tally.right;
    }
  }
  sort_factors(names);

  std::vector<Score> scores;
  double total = 0;
  for (const auto& [name, unused] : names) {
    total += scores.emplace_back(Score{name, 100 * tallies[name].right / tallies[name].rows}).value;
  }
  if (!names.empty()) scores.push_back({"mean", total / static_cast<double>(names.size())});
  return scores;
}

}  // namespace stapes
