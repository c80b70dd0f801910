// GPT-2's tokenizer: split into words by a pattern, then merge each word's bytes.
#include <algorithm>
#include <array>
#include <mutex>

#include "data/added_tokens.h"
#include "data/bpe_merges.h"
#include "data/regex.h"
#include "data/text.h"
#include "data/tokenizer.h"
#include "data/tokenizer_files.h"
#include "runtime/error.h"

namespace stapes {
namespace {

// GPT-2's pattern with \s spelled as a property, since PCRE2's \s also takes U+180E and the reference's does not.
constexpr std::string_view kWordPattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{WSpace}\p{L}\p{N}]+)"
                                          R"(|\p{WSpace}+(?!\P{WSpace})|\p{WSpace}+)";

// Vocabularies spell each byte as a visible character: itself in Latin-1, or else the next one from U+0100.
// This gives the byte for each such character, and -1 for the others.
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  size_t next_stand_in = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[visible ? byte : next_stand_in++] = byte;
  }
  return bytes;
}();

// Nothing if the token is not spelled in that alphabet, as an added token need not be.
std::optional<std::string> unspell(std::string_view token) {
  std::string bytes;
  for (const char32_t c : code_points(token)) {
    if (c >= kByteOfCharacter.size() || kByteOfCharacter[c] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[c]);
  }
  return bytes;
}

// The tables that only encoding needs.
class Encoder {
 public:
  explicit Encoder(const BpeFiles& files)
      : added_(files.vocabulary.added),
        merges_(files.vocabulary.tokens, files.merges),
        add_prefix_space_(files.add_prefix_space) {
    const std::vector<std::string>& tokens = files.vocabulary.tokens;
    for (int32_t id = 0; id < std::ssize(tokens); ++id) {
      if (tokens[id].size() > 2) continue;
      const std::optional<std::string> bytes = unspell(tokens[id]);
      if (bytes && bytes->size() == 1) id_of_byte_[static_cast<unsigned char>(bytes->front())] = id;
    }
  }

  std::vector<int32_t> encode(std::string_view text, const EncodeOptions& options) const {
    std::vector<int32_t> ids;
    for (const auto& piece : added_.split(text, options.special_as_text)) {
      if (piece.id) {
        ids.push_back(*piece.id);
      } else if (add_prefix_space_ && !piece.text.starts_with(' ')) {
        append_words(ids, " " + std::string(piece.text));
      } else {
        append_words(ids, piece.text);
      }
    }
    return ids;
  }

 private:
  void append_words(std::vector<int32_t>& ids, std::string_view text) const {
    words_.for_each_match(text, [&](std::string_view word) {
      const size_t start = ids.size();
      for (const unsigned char byte : word) {
        if (id_of_byte_[byte]) ids.push_back(*id_of_byte_[byte]);  // The reference too drops a byte with no token.
      }
      merges_.merge(ids, start);
    });
  }

  AddedTokenSplitter added_;
  Regex words_{kWordPattern};
  std::array<std::optional<int32_t>, 256> id_of_byte_;
  BpeMerges merges_;
  bool add_prefix_space_;
};

class ByteLevelBpe final : public Tokenizer {
 public:
  explicit ByteLevelBpe(BpeFiles files) : files_(std::move(files)), is_special_(files_.vocabulary.tokens.size()) {
    for (const AddedToken& token : files_.vocabulary.added) is_special_[token.id] = token.special;
  }

  std::vector<int32_t> encode(std::string_view text, const EncodeOptions& options) const override {
    if (const auto at = find_invalid_utf8(text)) fail("the text is not valid UTF-8 at byte {}", *at);
    return encoder().encode(text, options);
  }

  std::string decode(std::span<const int32_t> ids, const DecodeOptions& options) const override {
    std::string bytes;
    for (const int32_t id : ids) {
      if (id < 0 || id >= size() || (options.skip_special && is_special_[id])) continue;
      const std::string& token = files_.vocabulary.tokens[id];
      bytes += unspell(token).value_or(token);
    }
    std::string text = repair_utf8(bytes);
    return files_.vocabulary.clean_up_spaces ? clean_up_spaces(std::move(text)) : text;
  }

  int32_t size() const override { return static_cast<int32_t>(files_.vocabulary.tokens.size()); }

 private:
  // Built on first use, so that speech to text, which only decodes, starts sooner.
  const Encoder& encoder() const {
    const std::scoped_lock lock(mutex_);
    if (!encoder_) encoder_.emplace(files_);
    return *encoder_;
  }

  BpeFiles files_;
  std::vector<bool> is_special_;
  mutable std::mutex mutex_;
  mutable std::optional<Encoder> encoder_;
};

}  // namespace

std::unique_ptr<Tokenizer> load_tokenizer(const AssetReader& assets) {
  return std::make_unique<ByteLevelBpe>(read_bpe_files(assets));
}

}  // namespace stapes
