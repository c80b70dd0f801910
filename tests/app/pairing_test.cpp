// Every encoder, decoder and adapter together, from the command line.
#include <fmt/core.h>

#include "tests/app/command_test.h"

namespace stapes::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class PairingTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    write_tones("all.jsonl", 6, /*shortest=*/5600);
  }

  static std::string train(const std::string& encoder, const std::string& decoder, const std::string& options) {
    return fmt::format("train --encoder {} --decoder {} --train all.jsonl --dev all.jsonl --force -o a.safetensors {}",
                       encoder, decoder, options);
  }

  static constexpr const char* kSmallQFormer = " --lstm-width 8 --lstm-layers 1 --qformer-width 32 --qformer-layers 1";
};

TEST_F(PairingTest, AnyEncoderTrainsAndRunsWithAnyDecoderAndAdapter) {
  const std::array<std::string, 3> adapters = {"--adapter cross_attention", "--adapter stack --stack-width 8",
                                               std::string("--adapter qformer --attend-frames true") + kSmallQFormer};
  int pairings = 0;
  for (const std::string encoder : {"wavlm", "mel", "xvector"}) {
    for (const std::string decoder : {"gpt2", "llama"}) {
      for (const std::string& adapter : adapters) {
        SCOPED_TRACE(fmt::format("{} {} {}", encoder, decoder, adapter));
        const std::string options =
            fmt::format("{} --recipe {} --type {} --steps 1 --max-tokens 2", adapter,
                        pairings % 2 == 0 ? "style" : "translate", pairings % 4 < 2 ? "f16" : "int8");
        ++pairings;
        ASSERT_THAT(stapes(train(encoder, decoder, options)), Succeeds());
        const std::string run = "run a.safetensors all.jsonl --device cpu --format json --batch ";
        const Outcome alone = stapes(run + "1 --threads 1");
        ASSERT_THAT(alone, Succeeds());
        EXPECT_EQ(stapes(run + "4 --threads 3").out, alone.out);
      }
    }
  }
}

TEST_F(PairingTest, TranslateWithLlamaStacksFramesAndLearnsToListen) {
  ASSERT_THAT(stapes(train("mel", "llama", "--recipe translate --stack-width 16 --pool 8 --steps 120")), Succeeds());
  EXPECT_THAT(stapes("info a.safetensors").out, ContainsRegex("architecture +stack"));
  EXPECT_EQ(stapes("eval a.safetensors all.jsonl --metrics wer").out, "{\"wer\": 0.0000}\n");
}

// This encoder normalizes each clip, so it hears no difference between these two but rounding.
TEST_F(PairingTest, NormalizationDoesNotEraseVolume) {
  write_tone("loud.wav", 200, 4000);
  write_tone("quiet.wav", 200, 4000, /*gain=*/0.05F);
  folder_.write("all.jsonl", R"({"audio": "loud.wav", "text": "loud"})"
                             "\n"
                             R"({"audio": "quiet.wav", "text": "quiet"})");
  ASSERT_THAT(stapes(train("xlsr", "gpt2", std::string("--recipe style --steps 200") + kSmallQFormer)),
              FailsWith(0, "own audio.* factors right 100.0%.*shuffled audio.* factors right 0.0%"));
  EXPECT_THAT(stapes("run a.safetensors quiet.wav loud.wav --format json").out,
              ContainsRegex(R"("factors":\{"volume":"low"\}.*"factors":\{"volume":"high"\})"));
}

TEST_F(PairingTest, ShuffledAudioNeverPassesTheDecodersLastPosition) {
  write_tone("long.wav", 200, 18000);
  folder_.write("all.jsonl",
                fmt::format("{{\"audio\": \"long.wav\", \"text\": \"a\"}}\n{{\"audio\": \"0.wav\", \"text\": \"{}\"}}",
                            std::string(80, '#')));
  EXPECT_THAT(
      stapes(train("mel", "gpt2", "--recipe style --adapter stack --pool 1 --stack 1 --stack-width 8 --steps 1")),
      FailsWith(0, "do not seem to describe.*annotate"));
}

TEST_F(PairingTest, AnAdapterRunsOnItsQuantizedBases) {
  ASSERT_THAT(stapes(train("wavlm", "llama", std::string("--recipe style --steps 1 --max-tokens 2") + kSmallQFormer)),
              Succeeds());
  EXPECT_THAT(stapes("quantize wavlm -o wavlm.stapes --calibrate all.jsonl").out, HasSubstr("blocks.0.attention.qkv"));
  EXPECT_THAT(stapes("quantize llama -o llama.stapes --format json"), Succeeds());
  EXPECT_THAT(stapes("run a.safetensors 0.wav --encoder wavlm.stapes --decoder llama.stapes"), Succeeds());
  EXPECT_THAT(stapes("quantize llama -o all.jsonl --calibrate all.jsonl"), FailsWith(1, "also an input"));
}

TEST_F(PairingTest, ShapeOptionsAreChecked) {
  const auto style = [](const std::string& options) {
    return train("mel", "gpt2", "--recipe style --steps 1 " + options);
  };
  EXPECT_THAT(stapes(style("--stack 3")), FailsWith(2, "--stack belongs to --adapter stack"));
  EXPECT_THAT(stapes(style("--lstm-width 12")), FailsWith(2, "--lstm-width is 12, but takes a multiple of 8"));
  EXPECT_THAT(stapes(style("--prefix 200")), FailsWith(1, "all.jsonl:1: .* after a prefix of 200"));
  ASSERT_THAT(stapes(style(kSmallQFormer)), Succeeds());
  std::filesystem::rename(folder_ / "a.safetensors", folder_ / "first.safetensors");
  EXPECT_THAT(stapes(style("--init first.safetensors --prefix 4")), FailsWith(2, "--prefix 8.*--init cannot change"));
  EXPECT_THAT(stapes(style("--init first.safetensors")), Succeeds());
  EXPECT_THAT(stapes(style("--init style")), FailsWith(1, "trained on the encoder facebook/wav2vec2-base-960h"));
}

TEST_F(PairingTest, EveryRecipeOfThePapersTableTrains) {
  int recipes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(fixture("../recipes/stylecap"))) {
    const std::string name = entry.path().stem();
    if (name == "common") continue;
    const std::string options =
        fmt::format("--config {} --steps 1 --max-tokens 1 --qformer-width 16 --lstm-width 8", entry.path().string());
    ASSERT_THAT(stapes(train(name.substr(0, name.find('-')), name.find("gpt2") != std::string::npos ? "gpt2" : "llama",
                             options)),
                Succeeds())
        << name;
    EXPECT_THAT(stapes("info a.safetensors").out, ContainsRegex("prefix +40\nqformer_layers +8")) << name;
    ++recipes;
  }
  EXPECT_EQ(recipes, 12);
}

TEST_F(PairingTest, ConfigsThatExtendInACircleOrAMissingFileAreRefused) {
  folder_.write("a.toml", "extends = \"b.toml\"");
  EXPECT_THAT(stapes("info --config a.toml"), FailsWith(1, "a.toml:1: .*b.toml"));
  folder_.write("b.toml", "extends = \"a.toml\"");
  EXPECT_THAT(stapes("info --config a.toml"), FailsWith(2, "circle"));
  folder_.write("b.toml", "threads = 1");
  EXPECT_THAT(stapes("convert gpt2 -o b.toml --config a.toml"), FailsWith(1, "b.toml: it is also an input"));
}

TEST_F(PairingTest, TheBuiltInAdapterIsSmallAndMendsItsCachedCopy) {
  folder_.write("style", "a file that is no model");
  const Outcome first = stapes("info style");
  EXPECT_THAT(first.out, HasSubstr("openai-community/gpt2"));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_ / "cache")) {
    if (!entry.is_regular_file()) continue;
    EXPECT_LE(entry.file_size(), 8'000'000U);
    std::filesystem::resize_file(entry.path(), 1000);
  }
  EXPECT_EQ(stapes("info style").out, first.out);
}

}  // namespace
}  // namespace stapes::test
