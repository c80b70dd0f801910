// The module's one exported symbol.
#include "runtime/cuda/module.h"

extern "C" __attribute__((visibility("default")))
const stapes::cuda::Module stapes_cuda_module = {stapes::cuda::list_cards, stapes::cuda::open_card};
