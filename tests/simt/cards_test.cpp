// What the back end says about machines that cannot run it.
#include <gmock/gmock.h>

#include "runtime/cuda/cuda_backend.h"
#include "runtime/cuda/module.h"
#include "tests/simt/simt.h"

namespace stapes::cuda {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

class Cards : public testing::Test {
 protected:
  ~Cards() override { simt::machine() = {}; }
};

TEST_F(Cards, AnOldDriverIsNamedWithTheVersionNeeded) {
  simt::machine().driver_version = 12020;
  EXPECT_THAT(list_cards(),
              ElementsAre(FieldsAre("cuda", false, HasSubstr("CUDA 12.2, but this build needs CUDA 13"))));
}

TEST_F(Cards, ADriverMayHaveNoCard) {
  simt::machine().cards = {};
  EXPECT_THAT(list_cards(), ElementsAre(FieldsAre("cuda", false, HasSubstr("sees no card"))));
}

TEST_F(Cards, AnOldCardDoesNotHideANewOne) {
  simt::machine().cards = {61, 120};
  EXPECT_THAT(list_cards(), ElementsAre(FieldsAre("cuda:0", false, HasSubstr("6.1: too old")),
                                        FieldsAre("cuda:1", true, HasSubstr("compute capability 12.0"))));
}

TEST_F(Cards, WaitingAndFreeingSelectTheirOwnCard) {
  simt::machine().cards = {75, 86};
  CudaBackend backend(find_card(0));
  Buffer buffer = backend.allocate(4);
  cudaSetDevice(1);
  backend.synchronize();
  EXPECT_EQ(simt::capability(), 75);
  cudaSetDevice(1);
  buffer.reset();
  EXPECT_EQ(simt::capability(), 75);
}

}  // namespace
}  // namespace stapes::cuda
