// Reads a way of speaking out of a caption.
#pragma once

#include "data/manifest.h"

namespace stapes {

// Each factor's name and the values that it takes, both sorted.
using FactorValues = std::map<std::string, std::vector<std::string>>;

// The factors of these rows that sort them into a few classes. Others, such as a transcript, are left out.
FactorValues factor_values(std::span<const Row> rows);

// What a caption says of gender (male, female), pitch and volume (low, normal, high) and speed (slow, normal, fast),
// in any usual wording, and of the other factors in `known`, whose values it finds by their own words.
// A factor that the caption does not name, or contradicts itself on, is absent.
Factors read_factors(std::string_view caption, const FactorValues& known = {});

}  // namespace stapes
