// The checks on a rephrasing that need no model. BERTScore cannot make them: it hardly tells "low" from "high".
#pragma once

#include "tasks/style/factors.h"

namespace stapes {

// What became of a candidate, in the order of the checks.
enum class Verdict : uint8_t { cut_off, chatter, copy, other_factors, low_score, passed };
inline constexpr std::array<std::string_view, 6> kVerdictNames = {
    "cut off", "empty or chatter", "copies", "with other factors", "scored too low", "passed"};

// An answer without the space and the quotes around it.
std::string_view bare_answer(std::string_view answer);

// Gives chatter, copy, other_factors or passed. Without `known`, the factors are not compared.
Verdict check_candidate(std::string_view candidate, std::string_view original, const FactorValues* known);

}  // namespace stapes
