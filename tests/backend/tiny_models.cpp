#include "tests/backend/tiny_models.h"

#include <numeric>

#include "convert/convert.h"
#include "runtime/program.h"

namespace stapes::test {

Model TinyModelTest::load(const std::string& name, DType type) {
  const std::filesystem::path file = converted_ / (name + "." + std::string(name_of(type)));
  convert(fixture("reference/models/" + name), file, type);
  return {{backend(), quiet_}, ModelFile(file)};
}

std::vector<float> logits_of(const Model& decoder, const std::vector<int32_t>& ids) {
  Graph g;
  const ValueType column{Axis::input("rows"), 1, DType::i32};
  const Value hidden =
      decoder.decoder().hidden(g, decoder.decoder().embed(g, g.input("ids", column)), g.input("positions", column), {});
  g.output("logits", decoder.decoder().logits(g, hidden));

  std::vector<int32_t> positions(ids.size());
  std::iota(positions.begin(), positions.end(), 0);
  Program program(decoder.backend(), std::move(g), decoder.precision(Precision::f16));
  program.bind(decoder.weights());
  program.set_rows("rows", static_cast<int32_t>(ids.size()));
  program.feed("ids", ids);
  program.feed("positions", positions);
  program.run();
  return program.read<float>("logits");
}

}  // namespace stapes::test
