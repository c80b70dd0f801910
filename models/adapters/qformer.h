// The link of StyleCap (Yamauchi, Ijima and Saito): an aggregation module sums a clip up in one vector, and a Q-Former
// turns that vector into a prefix of fixed length.
#pragma once

#include "models/adapters/adapter.h"

namespace stapes {

class QFormerAdapter final : public Adapter {
 public:
  QFormerAdapter(const AdapterShape& shape, const TransformerConfig& decoder)
      : Adapter(shape, decoder, 2 * shape.lstm_width) {}

  int32_t prefix_rows(int32_t /*frames*/) const override { return shape_.prefix; }

 private:
  Heard connect(const Module& adapter, Value frames, const Drop& dropout) const override;
  Value aggregate(const Module& module, Value frames, const Drop& dropout) const;
  Value map_to_prefix(const Module& adapter, const Heard& heard, const Drop& dropout) const;
};

}  // namespace stapes
