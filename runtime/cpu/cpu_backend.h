// The back end that runs on the host's cores.
#pragma once

#include <memory>

#include "kernels/cpu/cores.h"
#include "runtime/backend.h"

namespace stapes {

using cpu::usable_cores;

// threads = 0 takes usable_cores(). It uses the best instruction set that the processor has, or at most the one that
// the environment variable STAPES_ISA names.
std::unique_ptr<Backend> make_cpu_backend(int threads = 0);

}  // namespace stapes
