// Runs the stapes program as a user would, in a scratch folder with a cache of its own.
#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include "tests/support/support.h"

namespace stapes::test {

struct Outcome {
  int status = 0;  // as a shell gives it
  std::string out;
  std::string err;

  friend std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
    return stream << "status " << outcome.status << "\n" << outcome.out << outcome.err;
  }
};

MATCHER(Succeeds, "") { return arg.status == 0; }
MATCHER_P2(FailsWith, status, pattern, "") {
  return arg.status == status && testing::Value(arg.err, testing::ContainsRegex(pattern));
}

class CommandTest : public testing::Test {
 protected:
  // The folder starts with the tiny models as ctc, xlsr, hubert, wavlm, xvector, gpt2, llama and roberta.
  void SetUp() override;

  // The arguments are shell text.
  pid_t start(const std::string& arguments) const;
  Outcome wait_for(pid_t process) const;
  Outcome stapes(const std::string& arguments) const { return wait_for(start(arguments)); }

  void write_tone(const std::string& name, double hertz, int samples, float gain = 1) const;
  // Low and high tones of many lengths, with the texts "one" and "two", and a manifest of them.
  void write_tones(const std::string& manifest, int count, int shortest = 1200) const;

  std::string read(const std::string& name) const { return read_bytes(folder_ / name); }
  bool exists(const std::string& name) const { return std::filesystem::exists(folder_ / name); }

  ScratchDir folder_;
};

std::vector<std::string> lines_of(const std::string& text);

}  // namespace stapes::test
