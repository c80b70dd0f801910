// Corpus BLEU in percent, as sacrebleu computes it: 13a tokens, exponential smoothing and effective order.
#pragma once

#include "tasks/metrics/corpus.h"

namespace stapes {

double bleu(Corpus corpus, size_t max_order);

}  // namespace stapes
