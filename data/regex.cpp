#include "data/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "runtime/error.h"

namespace stapes {
namespace {

std::string describe(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_UTF | PCRE2_UCP,
                            &status, &offset, nullptr),
              pcre2_code_free);
  if (!code_) fail("pattern {}: {} at offset {}", pattern, describe(status), offset);
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where the system forbids it, PCRE2 interprets the pattern.
}

void Regex::for_each_match(std::string_view text, const std::function<void(std::string_view)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
  for (size_t at = 0; at < text.size(); at = span[1]) {
    // PCRE2's own UTF-8 check would read all the rest of the text at every match.
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) fail("cannot split the text at byte {}: {}", at, describe(status));
    visit(text.substr(span[0], span[1] - span[0]));
  }
}

}  // namespace stapes
