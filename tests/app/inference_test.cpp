// The commands that train nothing.
#include "tests/app/command_test.h"

namespace stapes::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

TEST_F(CommandTest, WrongUsageExitsWithTwo) {
  EXPECT_THAT(stapes(""), FailsWith(2, "a command is needed"));
  EXPECT_THAT(stapes("run ctc"), FailsWith(2, "INPUT is required; see stapes run --help"));
  EXPECT_THAT(stapes("run ctc a.wav --device tpu"), FailsWith(2, "tpu"));
  EXPECT_THAT(stapes("eval ctc a.jsonl --metrics wer,rouge"), FailsWith(2, "rouge"));
  EXPECT_THAT(stapes("generate gpt2 --prompt a --beams 0"), FailsWith(2, "--beams"));
  EXPECT_THAT(stapes("train --help").out, HasSubstr("--minutes"));
}

TEST_F(CommandTest, ConvertedFileGivesWhatItsFolderGives) {
  write_tones("all.jsonl", 3);
  ASSERT_THAT(stapes("convert ctc -o ctc.stapes --type int8"), Succeeds());
  EXPECT_THAT(stapes("info ctc.stapes --format json").out, HasSubstr(R"("architecture":"wav2vec2","type":"int8")"));
  const Outcome from_file = stapes("run ctc.stapes all.jsonl --format json");
  EXPECT_EQ(lines_of(from_file.out).size(), 3U) << from_file;
  EXPECT_EQ(from_file.out, stapes("run ctc all.jsonl --type int8 --format json").out);
}

// Those files were written once, by convert and by train on such tones. They must never be made again.
TEST_F(CommandTest, FilesOfFormatOneStillRun) {
  std::filesystem::copy(fixture("reference/format-1"), folder_ / "old");
  write_tones("all.jsonl", 4);
  EXPECT_EQ(stapes("run old/adapter.safetensors all.jsonl").out, "one\ntwo\none\ntwo\n");
}

TEST_F(CommandTest, WrongOrTruncatedModelIsNamed) {
  write_tone("a.wav", 440, 4000);
  ASSERT_THAT(stapes("convert ctc -o whole"), Succeeds());
  folder_.write("half", read("whole").substr(0, read("whole").size() / 2));
  EXPECT_THAT(stapes("run half a.wav"), FailsWith(1, "half: "));
  EXPECT_THAT(stapes("run a.wav a.wav"), FailsWith(1, "a.wav: "));
  EXPECT_THAT(stapes("run gpt2 a.wav"), FailsWith(1, "gpt2: it is a language model"));
  EXPECT_THAT(stapes("run xlsr a.wav"), FailsWith(1, "xlsr: this encoder has no CTC head"));
  EXPECT_THAT(stapes("generate whole --prompt a"), FailsWith(1, "whole: it is a speech encoder"));
}

TEST_F(CommandTest, BadClipKeepsItsLineAndTheRestFinish) {
  write_tones("all.jsonl", 4);
  const std::vector<std::string> good = lines_of(stapes("run ctc all.jsonl").out);
  folder_.write("1.wav", "not audio");
  write_tone("2.wav", 440, 399);
  const Outcome outcome = stapes("run ctc all.jsonl");
  EXPECT_THAT(outcome, FailsWith(1, "all.jsonl:2: 1.wav: .*all.jsonl:3: 2.wav: the clip is too short"));
  EXPECT_THAT(lines_of(outcome.out), testing::ElementsAre(good[0], "", "", good[3]));
  const Outcome scored = stapes("eval ctc all.jsonl --metrics wer");
  EXPECT_EQ(scored.status, 1);
  EXPECT_THAT(scored.out, StartsWith(R"({"wer": )"));
}

TEST_F(CommandTest, ReadsStandardInputAndWritesSubtitles) {
  write_tone("a.wav", 440, 20000);
  const std::string text = stapes("run ctc a.wav").out;
  EXPECT_EQ(stapes("run ctc - < a.wav").out, text);
  EXPECT_EQ(stapes("run ctc a.wav --format srt").out, "1\n00:00:00,000 --> 00:00:01,250\n" + text + "\n");
  EXPECT_THAT(stapes("run ctc a.wav > /dev/full"), FailsWith(1, "standard output"));
}

TEST_F(CommandTest, OutputManifestKeepsItsColumnsAndScoresAsEvalDoes) {
  write_tones("all.jsonl", 4);
  ASSERT_THAT(stapes("run ctc all.jsonl -o out/texts.jsonl"), Succeeds());
  EXPECT_THAT(lines_of(read("out/texts.jsonl"))[3],
              testing::ContainsRegex(R"("../3.wav".*"take": ?3.*"reference": ?"two")"));
  EXPECT_EQ(stapes("score --metrics wer,cer out/texts.jsonl all.jsonl").out,
            stapes("eval ctc all.jsonl --metrics wer,cer").out);
  EXPECT_THAT(stapes("run ctc all.jsonl -o ./all.jsonl"), FailsWith(1, "also an input"));
  EXPECT_THAT(stapes("run ctc all.jsonl -o 2.wav"), FailsWith(1, "also an input"));
  EXPECT_THAT(stapes("run ctc all.jsonl -o ctc/config.json"), FailsWith(1, "also an input"));
}

TEST_F(CommandTest, OutputManifestLosesNoColumnToItsResults) {
  write_tone("a.wav", 440, 4000);
  folder_.write("in.csv", "audio,text,tokens\na.wav,truth,mine\n");
  ASSERT_THAT(stapes("run ctc in.csv -o once.jsonl"), Succeeds());
  ASSERT_THAT(stapes("run ctc once.jsonl -o twice.jsonl"), Succeeds());
  EXPECT_THAT(read("twice.jsonl"), testing::ContainsRegex(R"("input_tokens": ?"mine".*"reference": ?"truth")"));
}

TEST_F(CommandTest, ResumeRedoesOnlyWhatIsMissingAndRefusesOtherSettings) {
  write_tones("all.jsonl", 4);
  const std::string texts = stapes("run ctc all.jsonl -o whole.jsonl").out;
  // The run dies at its first line of output, and then in the middle of a write.
  ASSERT_EQ(stapes("run ctc all.jsonl -o out.jsonl > /dev/full").status, 1);
  ASSERT_FALSE(exists("out.jsonl"));
  folder_.write("out.jsonl.partial", read("out.jsonl.partial") + R"({"text": "cu)");
  std::filesystem::remove(folder_ / "0.wav");  // a finished clip is not read again

  EXPECT_THAT(stapes("run ctc all.jsonl -o out.jsonl --resume --type f32"), FailsWith(1, "other settings"));
  for (int again = 0; again < 2; ++again) {
    EXPECT_EQ(stapes("run ctc all.jsonl -o out.jsonl --resume").out, texts);
    EXPECT_EQ(read("out.jsonl"), read("whole.jsonl"));
    EXPECT_FALSE(exists("out.jsonl.partial"));
  }
  write_tone("1.wav", 440, 9000);
  EXPECT_EQ(lines_of(stapes("run ctc all.jsonl -o out.jsonl --resume").out)[1] + "\n", stapes("run ctc 1.wav").out);
}

TEST_F(CommandTest, ScoreMatchesRowsById) {
  folder_.write("references.csv", "id,text\na,The cat sat.\nb,on the mat\n");
  folder_.write("swapped.jsonl",
                "{\"id\": \"b\", \"text\": \"on a mat\"}\n{\"id\": \"a\", \"text\": \"the cat sat\"}\n");
  EXPECT_EQ(stapes("score swapped.jsonl references.csv --metrics wer").out, "{\"wer\": 16.6667}\n");
  EXPECT_EQ(stapes("score swapped.jsonl references.csv --metrics wer --normalize none").out, "{\"wer\": 50.0000}\n");
  folder_.write("short.jsonl", "{\"id\": \"a\", \"text\": \"\"}\n");
  EXPECT_THAT(stapes("score short.jsonl references.csv"), FailsWith(1, "references.csv:3: short.jsonl has no row"));
}

TEST_F(CommandTest, EmbedWritesOneLayerOrAll) {
  write_tone("a.wav", 440, 16000);
  for (const char* options :
       {"-o output.npy", "-o last.npy --layer 2", "-o first.npy --layer 0", "-o all.npy --layer all"}) {
    ASSERT_THAT(stapes(std::string("embed xlsr a.wav ") + options), Succeeds());
  }
  EXPECT_THAT(read("output.npy"), HasSubstr("(49, 32"));
  EXPECT_THAT(read("all.npy"), HasSubstr("(3, 49, 32"));
  EXPECT_EQ(read("output.npy"), read("last.npy"));
  EXPECT_NE(read("output.npy"), read("first.npy"));
  EXPECT_THAT(stapes("embed xlsr a.wav -o no.npy --layer 3"), FailsWith(2, "from 0 to 2"));
  EXPECT_FALSE(exists("no.npy"));
}

TEST_F(CommandTest, TokenizesAndGenerates) {
  folder_.write("text", "the");
  EXPECT_EQ(stapes("tokenize gpt2 < text").out, "[257]\n");
  const Outcome greedy = stapes("generate gpt2 --prompt the --max-tokens 4 --type f32 --format json");
  EXPECT_THAT(greedy.out,
              testing::ContainsRegex(R"("tokens":\[257,196,230,249\].*"stop":"length")"));  // as transformers

  const std::string sample = "generate gpt2 --prompt the --search sample --temperature 3 --format json --seed ";
  EXPECT_EQ(stapes(sample + "1").out, stapes(sample + "1").out);
  EXPECT_NE(stapes(sample + "1").out, stapes(sample + "2").out);
}

TEST_F(CommandTest, ConfigFileHasTheFlagsAsKeysAndFlagsWin) {
  folder_.write("short.toml",
                "\xEF\xBB\xBF# a comment\r\nprompt = \"the\"\r\nmax_tokens = 2  # new ones\r\nformat = 'json'\r\n");
  EXPECT_THAT(stapes("generate gpt2 --config short.toml").out, HasSubstr("[257,196]"));
  EXPECT_THAT(stapes("generate gpt2 --max-tokens 01 --config short.toml").out, HasSubstr("[257]"));
  folder_.write("wrong.toml", "max_token = 2\n");
  EXPECT_THAT(stapes("generate gpt2 --prompt a --config wrong.toml"), FailsWith(2, "wrong.toml:1: max-token is not"));
  EXPECT_THAT(stapes("generate gpt2 --prompt a --config absent.toml"), FailsWith(1, "absent.toml"));
}

}  // namespace
}  // namespace stapes::test
