// The CUDA back end on the emulator. STAPES_SIMT_CARD picks the card's compute capability, such as 75.
#include <cstdlib>

#include "runtime/cuda/cuda_backend.h"
#include "tests/backend/test_backend.h"

namespace stapes::test {
namespace {

// A kernel that is given host memory would work here and fault on a card.
class CheckedBackend final : public cuda::CudaBackend {
 public:
  using CudaBackend::CudaBackend;

  void launch(const Op& op, const Call& call) override {
    for (const std::span<const Tensor> operands : {call.in, call.out}) {
      for (const Tensor& tensor : operands) {
        ASSERT_TRUE(is_on_device(tensor)) << op.name() << " was given host memory, or more than was allocated";
      }
    }
    CudaBackend::launch(op, call);
  }

 private:
  static bool is_on_device(const Tensor& tensor) {
    const Segments& segments = tensor.segments;
    return tensor.size() == 0 ||
           (simt::is_device_memory(tensor.data, tensor.bytes()) &&
            (!tensor.scales ||
             simt::is_device_memory(tensor.scales, tensor.size() / tensor.group * sizeof(uint16_t))) &&
            (!segments.offsets || simt::is_device_memory(segments.offsets, (segments.count + 1) * sizeof(int32_t))));
  }
};

}  // namespace

std::unique_ptr<Backend> make_test_backend() {
  if (const char* card = std::getenv("STAPES_SIMT_CARD")) simt::machine().cards = {std::stoi(card)};
  return std::make_unique<CheckedBackend>(cuda::find_card(0));
}

}  // namespace stapes::test
