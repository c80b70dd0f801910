// A Unicode regular expression, compiled to machine code by PCRE2.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace stapes {

class Regex {
 public:
  explicit Regex(std::string_view pattern);

  // Visits the non-empty matches in valid UTF-8 from left to right. Many threads may call it at once.
  void for_each_match(std::string_view text, const std::function<void(std::string_view)>& visit) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace stapes
