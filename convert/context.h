// For errors from code that does not know which file it was given.
#pragma once

#include "runtime/error.h"

namespace stapes {

// The action's result; its Error, if any, comes out as "ORIGIN: message".
template <class Action>
auto with_context(std::string_view origin, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
}

}  // namespace stapes
