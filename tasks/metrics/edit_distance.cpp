#include "tasks/metrics/edit_distance.h"

#include <algorithm>

namespace stapes {

// Moves steps_ down a strip of rows that fills kWords words, the last perhaps in part.
template <size_t kWords>
void EditDistance::advance(std::u32string_view rows, std::u32string_view columns) {
  for (size_t row = 0; row < rows.size(); ++row) rows_of_symbol_[rows[row]][row / 64] |= uint64_t{1} << (row % 64);

  // Bit r says that row r of the current column is one more, or one less, than the row above.
  std::array<uint64_t, kWords> vertical_up{};
  std::array<uint64_t, kWords> vertical_down{};
  vertical_up.fill(~uint64_t{0});
  const size_t last_bit = (rows.size() - 1) % 64;
  const auto* rows_of_symbol = rows_of_symbol_.data();
  Step* step = steps_.data();
  for (const char32_t symbol : columns) {
    uint64_t carry_up = step->up;
    uint64_t carry_down = step->down;
#pragma GCC unroll 4
    for (size_t word = 0; word < kWords; ++word) {
      const uint64_t match = rows_of_symbol[symbol][word] | carry_down;
      const uint64_t was_up = vertical_up[word];
      const uint64_t same_as_diagonal = (((match & was_up) + was_up) ^ was_up) | match | vertical_down[word];
      const uint64_t up = vertical_down[word] | ~(same_as_diagonal | was_up);
      const uint64_t down = was_up & same_as_diagonal;
      const uint64_t up_above = (up << 1) | carry_up;
      const uint64_t down_above = (down << 1) | carry_down;
      vertical_up[word] = down_above | ~(same_as_diagonal | up_above);
      vertical_down[word] = up_above & same_as_diagonal;
      const size_t bottom = word + 1 < kWords ? 63 : last_bit;
      carry_up = (up >> bottom) & 1;
      carry_down = (down >> bottom) & 1;
    }
    *step++ = {.up = static_cast<uint8_t>(carry_up), .down = static_cast<uint8_t>(carry_down)};
  }

  for (const char32_t symbol : rows) rows_of_symbol_[symbol] = {};
}

int64_t EditDistance::operator()(std::u32string_view a, std::u32string_view b) {
  const auto prefix = std::ranges::mismatch(a, b).in1 - a.begin();
  a.remove_prefix(prefix);
  b.remove_prefix(prefix);
  const auto suffix = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  a.remove_suffix(suffix);
  b.remove_suffix(suffix);
  if (a.empty() || b.empty()) return std::ssize(a) + std::ssize(b);

  const size_t alphabet = size_t{std::max(std::ranges::max(a), std::ranges::max(b))} + 1;
  if (rows_of_symbol_.size() < alphabet) rows_of_symbol_.resize(alphabet);
  steps_.assign(b.size(), {.up = 1, .down = 0});

  int64_t distance = std::ssize(a);
  for (; a.size() >= 64 * kMaxWords; a.remove_prefix(64 * kMaxWords)) {
    advance<kMaxWords>(a.substr(0, 64 * kMaxWords), b);
  }
  for (size_t row = 0; row < a.size(); row += 64) advance<1>(a.substr(row, 64), b);
  for (const Step step : steps_) distance += step.up - step.down;
  return distance;
}

}  // namespace stapes
