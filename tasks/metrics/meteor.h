#pragma once

#include "tasks/metrics/corpus.h"

namespace stapes {

// The mean of NLTK's meteor_score, from 0 to 1. Synonyms match only if WordNet::is_installed().
double meteor(Corpus corpus);

}  // namespace stapes
