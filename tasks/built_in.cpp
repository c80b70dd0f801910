#include "tasks/built_in.h"

namespace stapes {

ModelFile open_runnable(const std::string& source, std::optional<DType> type, Reporter& reporter) {
  return open_model_file(source, type, reporter);
}

}  // namespace stapes
