// The directory of a zip archive. libzip can only copy an entry out; tensors of many gigabytes are read where they lie.
#pragma once

#include <map>
#include <string_view>

namespace stapes {

bool is_zip(std::string_view bytes);

// Each entry's bytes within the archive, by name. A compressed entry is an Error: PyTorch writes none.
std::map<std::string_view, std::string_view> zip_entries(std::string_view archive, std::string_view origin);

}  // namespace stapes
