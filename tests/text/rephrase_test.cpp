#include "tasks/text/rephrase.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "data/text.h"
#include "runtime/error.h"
#include "tasks/text/candidates.h"
#include "tests/text/on_cpu.h"

namespace stapes {
namespace {

using nlohmann::json;
using testing::HasSubstr;

TEST(Candidates, only_a_plain_rewording_with_the_same_factors_passes) {
  const FactorValues known = {{"emotion", {"calm", "sad"}}};
  const std::string original = "A calm man speaks slowly in a low pitch.";
  const std::vector<std::pair<std::string, Verdict>> cases = {
      {" \"He is calm, and talks slowly with a deep voice.\"\n", Verdict::passed},
      {"a calm man speaks slowly, in a low pitch", Verdict::copy},
      {"A calm man speaks slowly in a high pitch.", Verdict::other_factors},
      {"A sad man speaks slowly in a low pitch.", Verdict::other_factors},
      {"A calm man speaks in a low pitch.", Verdict::other_factors},
      {"A calm man speaks slowly and loudly in a low pitch.", Verdict::other_factors},
      {"Sure, here is a calm man who speaks slowly in a low pitch.", Verdict::chatter},
      {"A calm man talks slowly in a low pitch.\nAnything else?", Verdict::chatter},
      {"...", Verdict::chatter}};
  for (const auto& [answer, verdict] : cases)
    EXPECT_EQ(check_candidate(bare_answer(answer), original, &known), verdict) << answer;
  EXPECT_EQ(check_candidate("A man with a high pitch.", original, nullptr), Verdict::passed);
  EXPECT_EQ(check_candidate("Here a dog runs.", "Here is a running dog.", &known), Verdict::passed);
}

// A random model, in which every token but the lower-case letters ends the answer, so that it writes short words.
class Rephrase : public test::OnCpu {
 public:
  Rephrase() {
    std::filesystem::copy(tiny("llama"), dir / "llama");
    dir.write("llama/chat_template.jinja", "<|im_start|>assistant\n");
    json ends = json::array({299, 300, 301});
    const json vocabulary = json::parse(read_file(dir / "llama/vocab.json"));
    for (const auto& [token, id] : vocabulary.items()) {
      if (token.find_first_not_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos) ends.push_back(id);
    }
    dir.write("llama/generation_config.json", json({{"eos_token_id", ends}}).dump());
  }

  bool should_stop() override { return stops_halfway && fraction > 0.5; }
  void progress(std::string_view task, double done, std::string_view /*detail*/) override {
    if (task == "rephrasing") fraction = done;
  }

  std::vector<json> run(const std::string& manifest) {
    rephrase(context, (dir / "llama").string(), read_manifest(dir.write("in.jsonl", manifest)), options);
    std::vector<json> rows;
    for (const Row& row : read_manifest(options.output.path)) {
      rows.push_back(json::parse(row.origin.columns));
      rows.back()["text"] = row.text;
    }
    return rows;
  }

  const std::string three = R"({"id": "a", "text": "one <|im_end|>", "mine": [1]}
                               {"id": "b", "text": ["two", "one <|im_end|>"]}
                               {"id": "c", "text": "three"})";
  RephraseOptions options{.output = {dir / "out.jsonl"},
                          .candidates = 3,
                          .search = {.min_tokens = 4},
                          .instruction = "Again.",
                          .bertscore = {.model = tiny("roberta")},
                          .threshold = -1};
  bool stops_halfway = false;
  double fraction = 0;
};

TEST_F(Rephrase, adds_the_best_candidate_marks_it_and_keeps_the_columns) {
  const std::vector<json> rows = run(three);
  EXPECT_THAT(notes, HasSubstr("rephrased 3 of 3 distinct captions"));
  ASSERT_EQ(rows[0]["rephrasings"].size(), 1);
  const json& added = rows[0]["rephrasings"][0];
  const std::string text = added["text"];
  EXPECT_EQ(rows[0]["text"], json::array({"one <|im_end|>", text}));
  EXPECT_EQ(added["original"], "one <|im_end|>");
  EXPECT_EQ(rows[0]["mine"], json::array({1}));
  EXPECT_EQ(rows[1]["text"].size(), 4);
  EXPECT_EQ(rows[1]["rephrasings"][1], added);
  const TextPair pair{text, "one <|im_end|>"};
  const double best = added["bertscore"];
  EXPECT_NEAR(BertScorer(context, options.bertscore).score({&pair, 1}, *this).front(), best, 1e-4);

  options.threshold = best;
  EXPECT_EQ(run(three)[0]["text"].size(), 1) << "no other candidate scored higher";
}

TEST_F(Rephrase, the_seed_matters_but_not_the_batch_or_the_order) {
  const std::vector<json> rows = run(three);
  options.batch = 1;
  EXPECT_EQ(run(three), rows);
  EXPECT_EQ(run(R"({"id": "c", "text": "three"})").front(), rows[2]);
  options.search.seed = 1;
  EXPECT_NE(run(three)[2]["text"], rows[2]["text"]);
}

TEST_F(Rephrase, resumes_with_the_same_result_and_refuses_other_settings) {
  options.batch = 1;
  for (const char* name : {"out.jsonl", "out.csv"}) {
    options.output = {dir / name};
    const std::vector<json> whole = run(three);
    std::filesystem::remove(options.output.path);
    fraction = 0;
    stops_halfway = true;
    EXPECT_THROW(run(three), Interrupted);
    EXPECT_FALSE(exists(options.output.path));
    stops_halfway = false;

    options.output.resume = true;
    options.candidates = 2;
    EXPECT_THAT(test::error_of([&] { run(three); }), HasSubstr("other settings"));
    options.candidates = 3;
    for (const char* work : {"of 1 distinct", "of 0 distinct"}) {
      notes.clear();
      EXPECT_EQ(run(three), whole);
      EXPECT_THAT(notes, HasSubstr(work));
    }
  }
}

TEST_F(Rephrase, a_second_pass_rewords_only_the_originals) {
  run(R"({"text": "one"})");
  options.search.seed = 1;
  const json row = run(read_file(options.output.path)).front();
  EXPECT_EQ(row["text"].size(), 3);
  ASSERT_EQ(row["rephrasings"].size(), 2);
  for (const json& entry : row["rephrasings"]) EXPECT_EQ(entry["original"], "one");
}

TEST_F(Rephrase, cut_off_answers_and_captions_too_long_to_read_add_nothing) {
  options.search.max_tokens = 3;
  for (const json& row : run(json({{"text", std::string(2000, '~')}}).dump() + "\n" + R"({"text": "one"})")) {
    EXPECT_EQ(row["text"].size(), 1);
  }
  EXPECT_THAT(notes, testing::AllOf(HasSubstr("3 cut off"), HasSubstr("cannot read a caption this long")));
}

TEST_F(Rephrase, bad_requests_are_refused) {
  EXPECT_THAT(test::error_of([&] { run(R"({"text": "a", "rephrasings": 2})"); }),
              HasSubstr("in.jsonl:1: it has a column"));
  options.threshold = 80;
  EXPECT_THROW(run(three), UsageError);
  options.threshold.reset();
  options.candidates = 0;
  EXPECT_THROW(run(three), UsageError);
}

}  // namespace
}  // namespace stapes
