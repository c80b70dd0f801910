#include "data/tokenizer.h"

#include <mutex>

#include "data/text.h"
#include "data/tokenizers/kinds.h"
#include "runtime/error.h"

namespace stapes {
namespace {

// The tables that only encoding needs.
class Encoder {
 public:
  explicit Encoder(const TokenizerFiles& files)
      : words_(std::visit([&](const auto& rules) { return make_encoder(files.vocabulary, rules); }, files.rules)),
        raw_tokens_(added_tokens(files.vocabulary, /*normalized=*/false)),
        normalized_tokens_(added_tokens(files.vocabulary, /*normalized=*/true)) {}

  std::vector<int32_t> encode(std::string_view text, const EncodeOptions& options) const {
    std::string spaced;
    if (options.as_continuation) {
      text = trim_start(text);
      if (!text.empty() && !words_->always_adds_space()) text = spaced.append(" ").append(text);
    }
    std::vector<int32_t> ids;
    for (const auto& run : raw_tokens_.split(text, options.special_as_text)) {
      if (run.id) {
        ids.push_back(*run.id);
        continue;
      }
      const std::string normalized = words_->normalize(run.text);
      for (const auto& piece : normalized_tokens_.split(normalized, options.special_as_text)) {
        if (piece.id) {
          ids.push_back(*piece.id);
        } else {
          words_->append(ids, piece.text, /*is_first=*/ids.empty() && !options.after_special);
        }
      }
    }
    return ids;
  }

 private:
  std::vector<AddedToken> added_tokens(const Vocabulary& vocabulary, bool normalized) const {
    std::vector<AddedToken> tokens;
    for (AddedToken token : vocabulary.added) {
      if (token.normalized != normalized || token.content.empty()) continue;
      if (normalized) token.content = words_->normalize(token.content);
      tokens.push_back(std::move(token));
    }
    return tokens;
  }

  std::unique_ptr<WordEncoder> words_;
  AddedTokenSplitter raw_tokens_;
  AddedTokenSplitter normalized_tokens_;
};

class LoadedTokenizer final : public Tokenizer {
 public:
  explicit LoadedTokenizer(TokenizerFiles files)
      : files_(std::move(files)), is_special_(files_.vocabulary.tokens.size()) {
    for (const AddedToken& token : files_.vocabulary.added) is_special_[token.id] = token.special;
  }

  std::vector<int32_t> encode(std::string_view text, const EncodeOptions& options) const override {
    if (const auto at = find_invalid_utf8(text)) fail("the text is not valid UTF-8 at byte {}", *at);
    return encoder().encode(text, options);
  }

  std::vector<int32_t> framed(std::vector<int32_t> ids) const override {
    ids.insert(ids.begin(), files_.frame.before.begin(), files_.frame.before.end());
    ids.insert(ids.end(), files_.frame.after.begin(), files_.frame.after.end());
    return ids;
  }

  std::string decode(std::span<const int32_t> ids, const DecodeOptions& options) const override {
    std::vector<std::string_view> tokens;
    for (const int32_t id : ids) {
      if (id < 0 || id >= size() || (options.skip_special && is_special_[id])) continue;
      if (const std::string& token = files_.vocabulary.tokens[id]; !token.empty()) tokens.emplace_back(token);
    }
    std::string text = std::visit([&](const auto& rules) { return join_tokens(tokens, rules); }, files_.rules);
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

  TokenizerFiles files_;
  std::vector<bool> is_special_;
  mutable std::mutex mutex_;
  mutable std::optional<Encoder> encoder_;
};

}  // namespace

std::unique_ptr<Tokenizer> load_tokenizer(const AssetReader& assets) {
  return std::make_unique<LoadedTokenizer>(read_tokenizer_files(assets));
}

}  // namespace stapes
