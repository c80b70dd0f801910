#include "tests/app/command_test.h"

#include <fmt/core.h>
#include <sndfile.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <numbers>
#include <sstream>

namespace stapes::test {

void CommandTest::SetUp() {
  for (const auto& [name, model] : {std::pair{"ctc", "wav2vec2-group-ctc"},
                                    {"xlsr", "xlsr-layer"},
                                    {"hubert", "hubert-group"},
                                    {"gpt2", "gpt2"},
                                    {"llama", "llama"},
                                    {"wavlm", "wavlm"},
                                    {"xvector", "xvector"},
                                    {"roberta", "roberta"}}) {
    std::filesystem::copy(fixture(std::string("reference/models/") + model), folder_ / name);
  }
}

pid_t CommandTest::start(const std::string& arguments) const {
  const std::string script = R"(cd "$1" && export STAPES_CACHE="$PWD/cache" HF_HOME="$PWD/hub" HF_HUB_OFFLINE=1 && )"
                             R"(exec "$0" </dev/null >.out 2>.err )" +
                             arguments;
  const std::array<const char*, 6> argv = {"sh", "-c", script.c_str(), STAPES_PROGRAM, folder_.path().c_str(), nullptr};
  pid_t process = 0;
  EXPECT_EQ(posix_spawnp(&process, "sh", nullptr, nullptr, const_cast<char**>(argv.data()), environ), 0);
  return process;
}

Outcome CommandTest::wait_for(pid_t process) const {
  int status = 0;
  waitpid(process, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read(".out"), read(".err")};
}

void CommandTest::write_tone(const std::string& name, double hertz, int samples, float gain) const {
  constexpr int kRate = 16000;
  std::vector<float> sound = random_normal(samples, samples, 0.01F);
  for (int i = 0; i < samples; ++i)
    sound[i] += static_cast<float>(0.5 * std::sin(2 * std::numbers::pi * hertz * i / kRate));
  for (float& sample : sound) sample *= gain;
  SF_INFO format{.samplerate = kRate, .channels = 1, .format = SF_FORMAT_WAV | SF_FORMAT_PCM_16};
  SNDFILE* file = sf_open((folder_ / name).c_str(), SFM_WRITE, &format);
  ASSERT_EQ(sf_write_float(file, sound.data(), samples), samples);
  sf_close(file);
}

void CommandTest::write_tones(const std::string& manifest, int count, int shortest) const {
  std::string rows;
  for (int i = 0; i < count; ++i) {
    write_tone(fmt::format("{}.wav", i), i % 2 == 0 ? 300 + i : 3000 + i, shortest + 97 * i);
    rows += fmt::format(R"({{"id": "clip{0}", "audio": "{0}.wav", "text": "{1}", "take": {0}}})", i,
                        i % 2 == 0 ? "one" : "two") +
            "\n";
  }
  folder_.write(manifest, rows);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace stapes::test
