// Word and character error rates in percent, as jiwer computes them.
#pragma once

#include "tasks/metrics/corpus.h"

namespace stapes {

double word_error_rate(Corpus corpus);
double character_error_rate(Corpus corpus);

}  // namespace stapes
