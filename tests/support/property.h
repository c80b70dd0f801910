// RapidCheck properties as GoogleTest assertions, with the same cases on every run.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <sstream>

namespace stapes::test {

template <class Property>
testing::AssertionResult holds(Property property) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  if (result.template is<rc::detail::SuccessResult>()) return testing::AssertionSuccess();
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  return testing::AssertionFailure() << message.str();
}

// Joins the pieces that random bytes pick, so that a property meets awkward text far more often than by chance.
inline std::string pick_pieces(const std::string& picks, const std::vector<std::string>& pieces) {
  std::string text;
  for (const unsigned char pick : picks) text += pieces[pick % pieces.size()];
  return text;
}

}  // namespace stapes::test
