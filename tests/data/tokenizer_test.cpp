#include "data/tokenizer.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "data/ctc_vocabulary.h"
#include "data/text.h"
#include "runtime/files/file.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace stapes {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;
using Ids = std::vector<int32_t>;
using Files = std::map<std::string, std::string>;

json reference(const std::string& name) { return json::parse(read_file(test::fixture("reference/text/" + name))); }

AssetReader reader_of(Files files) {
  return [files = std::move(files)](const std::string& name) {
    return files.contains(name) ? std::optional(files.at(name)) : std::nullopt;
  };
}

Files small_bpe() { return reference("bpe.json")[0]["files"]; }

void expect_reference(const Files& files, const json& expected) {
  const auto tokenizer = load_tokenizer(reader_of(files));
  EXPECT_EQ(tokenizer->size(), expected["size"].get<int32_t>());
  for (const json& item : expected["encode"]) {
    const std::string text = item["text"];
    EXPECT_EQ(tokenizer->encode(text), item["ids"].get<Ids>()) << text;
    EXPECT_EQ(tokenizer->encode(text, {.special_as_text = true}), item["as_text"].get<Ids>()) << text;
  }
  for (const json& item : expected["decode"]) {
    const Ids ids = item["ids"];
    EXPECT_EQ(tokenizer->decode(ids, {.skip_special = false}), item["text"].get<std::string>());
    EXPECT_EQ(tokenizer->decode(ids), item["skipped"].get<std::string>());
  }
}

void expect_reference_from_either_format(Files files, const json& expected) {
  expect_reference(files, expected);
  ASSERT_EQ(files.erase("tokenizer.json"), 1);
  expect_reference(files, expected);
}

TEST(ByteLevelBpe, matches_transformers) {
  for (const json& expected : reference("bpe.json")) expect_reference_from_either_format(expected["files"], expected);
}

TEST(ByteLevelBpe, matches_transformers_on_gpt2) {
  const fs::path home = environment("HF_HOME").value_or(user_cache_dir() / "huggingface");
  const fs::path model = home / "hub/models--openai-community--gpt2";
  if (!fs::exists(model / "refs/main")) GTEST_SKIP() << "openai-community/gpt2 is not in the hub cache";
  const fs::path folder = model / "snapshots" / read_file(model / "refs/main");
  Files files;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"}) {
    if (!fs::exists(folder / name)) GTEST_SKIP() << "the hub cache lacks GPT-2's " << name;
    files[name] = read_file(folder / name);
  }
  expect_reference_from_either_format(files, reference("gpt2.json"));
}

TEST(ByteLevelBpe, reads_the_older_settings_files) {
  const json expected = reference("bpe_without_config.json");
  expect_reference(expected["files"], expected);
}

TEST(ByteLevelBpe, decoding_undoes_encoding) {
  const auto tokenizer = load_tokenizer(reader_of(small_bpe()));
  EXPECT_TRUE(test::holds([&](const std::string& picks) {
    for (const std::string& text :
         {repair_utf8(picks), test::pick_pieces(picks, {"a", "b", " ", "\n", "'s", "é", "👍", "<|endoftext|>", "1"})}) {
      RC_ASSERT(tokenizer->decode(tokenizer->encode(text, {.special_as_text = true})) == text);
    }
  }));
}

// Quadratic time would take hours here.
TEST(ByteLevelBpe, takes_megabyte_words) {
  const auto tokenizer = load_tokenizer(reader_of(small_bpe()));
  for (const char c : {'a', ' ', '='}) {
    const std::string word(1 << 20, c);
    EXPECT_TRUE(tokenizer->decode(tokenizer->encode(word)) == word);
  }
}

TEST(ByteLevelBpe, refuses_invalid_utf8) {
  const auto tokenizer = load_tokenizer(reader_of(small_bpe()));
  for (const char* text : {"ab\xFF", "ab\xC3", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80"}) {
    EXPECT_THAT(test::error_of([&] { tokenizer->encode(text); }), HasSubstr("not valid UTF-8 at byte 2"));
  }
}

TEST(ByteLevelBpe, names_what_it_does_not_implement) {
  const std::vector<std::tuple<std::string, json, std::string>> changes = {
      {"/model/type", "WordPiece", "model.type is \"WordPiece\""},
      {"/model/dropout", 0.5, "model.dropout"},
      {"/model/byte_fallback", true, "model.byte_fallback"},
      {"/model/ignore_merges", true, "model.ignore_merges"},
      {"/model/end_of_word_suffix", "</w>", "model.end_of_word_suffix"},
      {"/normalizer", json::object({{"type", "NFC"}}), "normalizer"},
      {"/pre_tokenizer/type", "Sequence", "pre_tokenizer.type"},
      {"/pre_tokenizer/use_regex", false, "pre_tokenizer.use_regex"},
      {"/decoder", nullptr, "'decoder' is missing"},
      {"/added_tokens/0/single_word", true, "single_word"},
      {"/model/vocab/a", 1'000'000'000, "token 'a' has id 1000000000"},
      {"/model/vocab/a", "1", "tokenizer.json: not a valid tokenizer file"},
      {"/model/merges/0", "a", "merge 'a'"},
      {"/model/merges/0", "a zzz", "needs 'zzz'"}};
  for (const auto& [pointer, value, message] : changes) {
    Files files = small_bpe();
    json changed = json::parse(files["tokenizer.json"]);
    changed[json::json_pointer(pointer)] = value;
    files["tokenizer.json"] = changed.dump();
    EXPECT_THAT(test::error_of([&] { load_tokenizer(reader_of(files))->encode("a"); }), HasSubstr(message));
  }
  EXPECT_THAT(test::error_of([] { load_tokenizer(reader_of({})); }), HasSubstr("expected tokenizer.json"));
}

TEST(CtcVocabulary, matches_transformers) {
  for (const json& expected : reference("ctc.json")) {
    const CtcVocabulary vocabulary(reader_of(expected["files"]));
    EXPECT_EQ(vocabulary.blank(), expected["blank"].get<int32_t>());
    for (const json& item : expected["decode"]) {
      EXPECT_EQ(vocabulary.decode(item["ids"].get<Ids>()), item["text"].get<std::string>());
    }
  }
}

TEST(CtcVocabulary, merges_repeats_before_it_drops_blanks) {
  const CtcVocabulary vocabulary(reader_of({{"vocab.json", R"({"en": {"<pad>": 0, "|": 1, "o": 2}})"},
                                            {"tokenizer_config.json", R"({"target_lang": "en"})"}}));
  const Ids frames = {1, 2, 2, 0, 2, 1, 1, 2, 0};
  EXPECT_EQ(vocabulary.collapse(frames), (Ids{1, 2, 2, 1, 2}));
  EXPECT_EQ(vocabulary.decode(frames), "oo o");
}

TEST(Text, repair_gives_one_replacement_for_each_broken_sequence) {
  EXPECT_EQ(repair_utf8("a\xF0\x9F\x91 \xE2\x82"), "a\uFFFD \uFFFD");
  EXPECT_EQ(repair_utf8("\xED\xA0\x80\xC0\xAF"), "\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD");
}

}  // namespace
}  // namespace stapes
