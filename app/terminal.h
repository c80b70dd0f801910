// Results go to standard output; notes and progress go to standard error.
#pragma once

#include <string>

#include "tasks/reporter.h"
#include "tasks/stopwatch.h"

namespace stapes::app {

class Terminal final : public Reporter {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() override { erase_bar(); }

  // A failed write, as to a full disk, is an Error.
  void print(std::string_view result);
  void note(std::string_view line) override;
  // A bar on a terminal, and otherwise a line now and then. Work that ends within a moment shows nothing.
  void progress(std::string_view task, double fraction, std::string_view detail) override;

  // From the first call on, Ctrl-C, SIGTERM and a hang-up only ask to stop. Another, some seconds later, ends the
  // process.
  bool should_stop() override;

 private:
  void erase_bar();

  bool is_interactive_;
  bool is_bar_shown_ = false;
  bool catches_signals_ = false;
  std::string task_;
  double first_fraction_ = 0;
  Stopwatch since_task_;
  Stopwatch since_shown_;
};

}  // namespace stapes::app
