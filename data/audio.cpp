#include "data/audio.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <numeric>

#include "data/channel_mixer.h"
#include "data/resampler.h"
#include "data/sound_decoder.h"
#include "runtime/error.h"
#include "runtime/files/file.h"

namespace stapes {
namespace fs = std::filesystem;
namespace {

// The part of a recording that the options ask for, in frames at the recording's own rate.
class Clip {
 public:
  Clip(std::string_view bytes, const std::string& name, const AudioOptions& options)
      : decoder_(bytes, name), name_(name), options_(options) {
    if (!(options.offset_s >= 0)) fail("{}: the offset is {} s, expected 0 or more", name, options.offset_s);
    if (!(options.duration_s.value_or(1) > 0)) {
      fail("{}: the duration is {} s, expected more than 0", name, *options.duration_s);
    }
    if (const auto n_frames = stated_frames()) check_limit(*n_frames);
  }

  const SoundDecoder& decoder() const { return decoder_; }

  std::optional<int64_t> stated_frames() const {
    if (!decoder_.frames()) return std::nullopt;
    return std::clamp<int64_t>(*decoder_.frames() - to_frames(options_.offset_s), 0, wanted_frames());
  }

  // Visits blocks of [frames, channels] and returns the number of frames.
  template <class Visit>
  int64_t decode(Visit visit) {
    decoder_.skip(to_frames(options_.offset_s));
    std::array<float, 16384> buffer;
    const int64_t channels = decoder_.channels();
    int64_t n_frames = 0;
    while (n_frames < wanted_frames()) {
      const int64_t step = std::min(wanted_frames() - n_frames, std::ssize(buffer) / channels);
      const std::span<float> block = decoder_.read(std::span(buffer).first(step * channels));
      if (block.empty()) break;
      n_frames += std::ssize(block) / channels;
      check_limit(n_frames);
      visit(block);
    }
    return n_frames;
  }

  void check_whole() const {
    if (decoder_.is_cut_short()) fail("{}: is cut short; copy or download it again", name_);
  }

  void check_not_empty(int64_t n_frames) const {
    if (n_frames > 0) return;
    if (options_.offset_s > 0) fail("{}: has no samples after the offset of {} s", name_, options_.offset_s);
    fail("{}: has no samples", name_);
  }

  double to_seconds(int64_t n_frames) const { return static_cast<double>(n_frames) / decoder_.sample_rate(); }

 private:
  int64_t to_frames(double seconds) const { return std::llround(std::min(seconds * decoder_.sample_rate(), 1e18)); }
  int64_t wanted_frames() const { return to_frames(options_.duration_s.value_or(INFINITY)); }

  void check_limit(int64_t n_frames) const {
    if (n_frames <= to_frames(options_.max_duration_s.value_or(INFINITY))) return;
    fail(
        "{}: lasts at least {:.6g} s, over the limit of {} s; split it, or give an offset and a duration in a manifest",
        name_, to_seconds(n_frames), *options_.max_duration_s);
  }

  SoundDecoder decoder_;
  std::string name_;
  AudioOptions options_;
};

bool is_pipe(const fs::path& path) {
  std::error_code ignored;
  return path == "-" || fs::is_other(path, ignored);
}

// Decoders seek, so a pipe is read whole first. Each time it doubles, what has come so far must look like audio
// within the limit: an endless stream is refused before it fills memory.
std::string read_pipe(const Descriptor& pipe, const AudioOptions& options) {
  std::string bytes;
  std::array<char, 1 << 16> block;
  for (size_t next_check = size_t{32} << 20;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(pipe.get(), block.data(), block.size()));
    if (count < 0) fail_to("read", pipe.path());
    if (count == 0) return bytes;
    bytes.append(block.data(), count);
    if (bytes.size() >= next_check) {
      const Clip checked(bytes, pipe.path(), options);
      next_check *= 2;
    }
  }
}

std::vector<float> to_mono(Clip& clip, ChannelMixer& mixer, int sample_rate) {
  Resampler resampler(clip.decoder().sample_rate(), sample_rate);
  clip.check_not_empty(clip.decode([&](std::span<float> block) { resampler.push(mixer.mix(block)); }));
  return resampler.finish();
}

}  // namespace

std::vector<float> load_audio(const fs::path& path, const AudioOptions& options) {
  if (!is_pipe(path)) return decode_audio(MappedFile(path).bytes(), path, options);
  const Descriptor pipe = path == "-" ? Descriptor(dup(STDIN_FILENO), "standard input") : Descriptor(path, O_RDONLY);
  return decode_audio(read_pipe(pipe, options), pipe.path(), options);
}

std::vector<float> decode_audio(std::string_view bytes, const std::string& name, const AudioOptions& options) {
  Clip clip(bytes, name, options);
  clip.check_whole();
  ChannelMixer mixer(clip.decoder().channels());
  std::vector<float> samples = to_mono(clip, mixer, options.sample_rate);
  // Decoding the odd clip twice costs less than holding every channel of every clip.
  if (mixer.adapt()) {
    Clip again(bytes, name, options);
    samples = to_mono(again, mixer, options.sample_rate);
  }
  if (samples.empty()) fail("{}: is shorter than one sample at {} Hz", name, options.sample_rate);
  if (!std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); })) {
    fail("{}: has samples that are NaN or infinite", name);
  }
  return samples;
}

std::optional<double> probe_duration(const fs::path& path, const AudioOptions& options) {
  if (is_pipe(path)) return std::nullopt;
  const MappedFile file(path);
  Clip clip(file.bytes(), path, options);
  clip.check_whole();
  const int64_t n_frames = clip.stated_frames() ? *clip.stated_frames() : clip.decode([](std::span<float>) {});
  clip.check_not_empty(n_frames);
  return clip.to_seconds(n_frames);
}

void normalize_clip(std::span<float> samples) {
  if (samples.empty()) return;
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / samples.size();
  double squares = 0;
  for (const float sample : samples) squares += (sample - mean) * (sample - mean);
  const double scale = 1 / std::sqrt(squares / samples.size() + 1e-7);
  for (float& sample : samples) sample = static_cast<float>((sample - mean) * scale);
}

}  // namespace stapes
