#pragma once

#include <string>
#include <string_view>

namespace stapes {

// Porter's stem of a lower-case word, in NLTK's variant. libstemmer's "porter" is the 1980 paper's, and differs.
std::string porter_stem(std::string_view text);

}  // namespace stapes
