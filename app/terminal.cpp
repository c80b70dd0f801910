#include "app/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <ctime>

#include "runtime/files/descriptor.h"
#include "tasks/units.h"

namespace stapes::app {
namespace {

std::atomic<time_t> stop_requested_at = 0;

// One Ctrl-C can arrive twice, as when timeout(1) signals a process and then its group.
void on_signal(int signal) {
  time_t first = 0;
  const time_t now = std::time(nullptr);
  if (stop_requested_at.compare_exchange_strong(first, now) || now < first + 2) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void write_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Terminal::Terminal() : is_interactive_(isatty(STDERR_FILENO) == 1) {}

void Terminal::erase_bar() {
  if (is_bar_shown_) write_error("\r\x1b[K");
  is_bar_shown_ = false;
}

void Terminal::print(std::string_view result) {
  erase_bar();
  if (std::fwrite(result.data(), 1, result.size(), stdout) != result.size() || std::fflush(stdout) != 0) {
    fail_to("write", "standard output");
  }
}

void Terminal::note(std::string_view line) {
  erase_bar();
  write_error(std::string(line) + '\n');
}

void Terminal::progress(std::string_view task, double fraction, std::string_view detail) {
  if (task != task_) {
    task_ = task;
    first_fraction_ = fraction;
    since_task_ = since_shown_ = {};
  }
  if (fraction >= 1) return erase_bar();
  if (since_shown_.seconds() < (is_interactive_ ? 0.2 : 15)) return;
  since_shown_ = {};

  std::string status = fmt::format("{:3.0f}%  {}", 100 * fraction, detail);
  if (fraction > first_fraction_) {
    status += fmt::format(", {} left",
                          format_duration(since_task_.seconds() * (1 - fraction) / (fraction - first_fraction_)));
  }
  if (!is_interactive_) return note(fmt::format("{} {}", task, status));
  constexpr int kBarWidth = 16;
  const std::string filled(static_cast<size_t>(std::clamp(fraction, 0.0, 1.0) * kBarWidth), '=');
  const std::string line = fmt::format("{} [{:{}}] {}", task, filled, kBarWidth, status);
  write_error("\r" + line.substr(0, terminal_width() - 1) + "\x1b[K");
  is_bar_shown_ = true;
}

bool Terminal::should_stop() {
  if (!catches_signals_) {
    std::signal(SIGINT, on_signal);
    std::signal(SIGTERM, on_signal);
    if (std::signal(SIGHUP, on_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // nohup asked for that
    catches_signals_ = true;
  }
  return stop_requested_at != 0;
}

}  // namespace stapes::app
