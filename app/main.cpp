#include <csignal>
#include <new>

#include "app/commands.h"
#include "runtime/error.h"

namespace {

enum ExitStatus : uint8_t { kSuccess = 0, kFailure = 1, kWrongUsage = 2, kInterrupted = 130 };

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size becomes a write error, with the file's name
  stapes::app::Terminal terminal;
  const auto report = [&](ExitStatus status, const std::string& message) {
    terminal.note("stapes: " + message);
    return status;
  };
  try {
    const std::optional<stapes::app::Arguments> arguments = stapes::app::parse_arguments(argc, argv);
    return !arguments || stapes::app::run_command(*arguments, terminal) ? kSuccess : kFailure;
  } catch (const stapes::UsageError& error) {
    return report(kWrongUsage, error.what());
  } catch (const stapes::Interrupted& stop) {
    return report(kInterrupted, stop.what());
  } catch (const std::bad_alloc&) {
    return report(kFailure, "out of memory; lower --batch or use shorter clips");
  } catch (const std::exception& error) {
    return report(kFailure, error.what());
  }
}
