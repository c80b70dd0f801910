// What nvcc was asked to compile for, which only a file that it compiles can tell.
#include "kernels/cuda/kernels.h"

namespace stapes::cuda {

std::vector<int> compiled_architectures() {
  std::vector<int> architectures = {__CUDA_ARCH_LIST__};
  for (int& architecture : architectures) architecture /= 10;
  return architectures;
}

}  // namespace stapes::cuda
