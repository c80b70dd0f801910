#pragma once

#include "app/arguments.h"
#include "app/terminal.h"

namespace stapes::app {

// False if some inputs failed, and were reported, while the rest went on.
bool run_command(const Arguments& arguments, Terminal& terminal);

}  // namespace stapes::app
