// Reads a way of speaking out of a caption.
#pragma once

#include "data/manifest.h"
#include "tasks/reporter.h"

namespace stapes {

// Each factor's name and the values that it takes, both sorted.
using FactorValues = std::map<std::string, std::vector<std::string>>;

// The four factors that have a vocabulary of their own, in the order in which they are listed.
inline constexpr std::array<std::string_view, 4> kVoiceFactors = {"gender", "pitch", "speed", "volume"};

std::optional<std::string> value_of(const Factors& factors, std::string_view name);
// Puts the voice factors first, and the rest by name.
void sort_factors(Factors& factors);

// The factors that a row states, in `factors` or in columns such as `sex` and `energy`, under their usual names and
// spellings: speaking_speed "Medium" is speed "normal". They are sorted.
// If `known` is given, factors outside it are left out, but for the usual values of the voice factors.
Factors stated_factors(const Row& row, const FactorValues& known = {});

// The same, and beyond those, the factors that its texts name.
Factors factors_of(const Row& row, const FactorValues& known = {});

// For each row, factors_of if its text is a caption or it states none, and else stated_factors: a transcript that
// says "slowly" says nothing of its speed.
std::vector<Factors> true_factors(std::span<const Row> rows, const FactorValues& known = {});

// The factors of these rows that sort them into a few classes. Others, such as a transcript, are left out,
// with a note if there is a reporter.
FactorValues factor_values(std::span<const Row> rows, Reporter* reporter = nullptr);

// What a caption says of gender (male, female), pitch and volume (low, normal, high) and speed (slow, normal, fast),
// in any usual wording, and of the other factors in `known`, whose values it finds by their own words.
// A factor that the caption does not name, or contradicts itself on, is absent.
Factors read_factors(std::string_view caption, const FactorValues& known = {});

}  // namespace stapes
