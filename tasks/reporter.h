// How long work tells its caller what it is doing. The default says nothing and never stops.
#pragma once

#include <stdexcept>
#include <string_view>

namespace stapes {

// Work stopped because should_stop() said so. The message says what was kept.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Reporter {
 public:
  virtual ~Reporter() = default;

  virtual void note(std::string_view /*line*/) {}
  // fraction runs from 0 to 1.
  virtual void progress(std::string_view /*task*/, double /*fraction*/, std::string_view /*detail*/) {}
  // Polled at the points where work can stop and lose nothing.
  virtual bool should_stop() { return false; }
};

}  // namespace stapes
