// Errors for bad input and failed resources. Assertions are for our own bugs.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace stapes {

// The message names the thing, what was found, what was expected and, where there is one, the next step.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The request itself makes no sense, whatever the files hold. The command line exits with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

// Runs the work, and puts the name of the file that it is about before the message of any failure.
template <class Work>
auto blaming(std::string_view file, const Work& work) {
  try {
    return work();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(file)) throw;
    fail("{}: {}", file, error.what());
  }
}

}  // namespace stapes
