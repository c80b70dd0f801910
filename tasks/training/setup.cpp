#include "tasks/training/setup.h"

#include <algorithm>

#include "data/text.h"
#include "runtime/error.h"
#include "runtime/files/hasher.h"
#include "tasks/embed.h"
#include "tasks/generate.h"
#include "tasks/outputs.h"

namespace stapes {
namespace {

namespace fs = std::filesystem;

constexpr int kDefaultPool = 2;

// The top of an encoder is fitted to its own training task, and keeps less of what was said than the layers below.
int default_layer(const TransformerConfig& encoder) { return (encoder.layers + 1) / 2; }

// An Adam step moves a layer's output in proportion to its width.
float default_learning_rate(const TransformerConfig& decoder) {
  return std::min(1e-2F, 3e-4F * 768 / static_cast<float>(decoder.width));
}

TrainingFiles claim_files(const TrainOptions& options, const TrainingSetup& setup) {
  TrainingFiles files(options.output);
  OutputRules rules{
      .inputs = {options.train, options.dev, options.init, options.config, options.encoder, options.decoder},
      .replaces_trained = true};
  rules.add_audio_of(setup.train_rows);
  rules.add_audio_of(setup.dev_rows);
  for (const fs::path& output : {files.adapter, files.checkpoint, files.log, files.plot}) claim_output(output, rules);
  if (options.resume || options.force) return files;
  if (fs::exists(files.checkpoint)) {
    fail("{}: an unfinished run is here; go on with --resume, or start again with --force", files.checkpoint.string());
  }
  if (fs::exists(files.adapter))
    fail("{}: it exists; choose another -o, or replace it with --force", files.adapter.string());
  return files;
}

std::vector<Row> read_rows(const fs::path& path, ManifestOptions options) {
  if (path.empty()) return {};
  options.required = {Key::audio, Key::text};
  options.check_files = true;
  return read_manifest(path, options);
}

AdapterShape choose_shape(const TrainOptions& options, const Model& encoder,
                          const std::optional<AdapterShape>& inherited) {
  const TransformerConfig& config = encoder.encoder().transformer;
  AdapterShape shape = inherited.value_or(AdapterShape{config.width, default_layer(config), kDefaultPool});
  shape.encoder_layer = resolve_layer(encoder, options.layer.value_or(shape.encoder_layer));

  shape.pool = options.pool.value_or(shape.pool);
  shape.positions = options.positions.value_or(shape.positions);
  if (inherited && shape != *inherited) {
    fail<UsageError>("{} has --layer {}, --pool {} and --positions {}, which --init cannot change",
                     options.init.string(), inherited->encoder_layer, inherited->pool, inherited->positions);
  }
  return shape;
}

AdapterInfo describe_adapter(const TrainOptions& options, const TrainingSetup& setup) {
  std::optional<AdapterShape> shape;
  SearchSettings search{.kind = SearchKind::beam, .beams = 5, .max_tokens = 32};
  if (setup.init) {
    const AdapterInfo init = AdapterInfo::read(*setup.init);
    require_base(*setup.init, init.encoder, "encoder", setup.encoder);
    require_base(*setup.init, init.decoder, "decoder", setup.decoder);
    shape = init.shape;
    search = init.search;
  }
  search.end_tokens = end_tokens_of(setup.decoder, *setup.tokenizer);
  return {.shape = choose_shape(options, setup.encoder, shape),
          .encoder = BaseReference::to(setup.encoder.file()),
          .decoder = BaseReference::to(setup.decoder.file()),
          .start_token = start_token_of(setup.decoder, *setup.tokenizer),
          .search = override_with(search, options.search)};
}

std::vector<int32_t> make_target(std::string_view text, const TrainOptions& options, const TrainingSetup& setup) {
  const TextDecoder& decoder = setup.decoder.decoder();
  std::vector<int32_t> tokens = adapter_tokens(*setup.tokenizer, options.lowercase ? lower_case(text) : text);
  tokens.push_back(setup.info.search.end_tokens.front());
  if (std::ssize(tokens) > decoder.max_positions) {
    fail("the text has {} tokens, but the decoder reads at most {}", tokens.size(), decoder.max_positions);
  }
  if (std::ranges::max(tokens) >= decoder.vocabulary) {
    fail("the text has the token {}, but the decoder's vocabulary has only {}", std::ranges::max(tokens),
         decoder.vocabulary);
  }
  return tokens;
}

std::string hash_of(std::span<const Example> examples) {
  Hasher hasher;
  for (const Example& example : examples) {
    hasher.field(example.sound_hash);
    for (const std::vector<int32_t>& target : example.targets) hasher.field(bytes_of(std::span(target)));
  }
  return hasher.hex();
}

RunSettings settings_of(const TrainOptions& o, const TrainingSetup& setup) {
  const auto text = [](const auto& value) { return fmt::format("{}", value); };
  const auto or_default = [&](const auto& value) { return value ? text(*value) : "not given"; };
  const AdapterShape& shape = setup.info.shape;
  return {{"the encoder, its --type or the --device", setup.encoder.fingerprint()},
          {"the decoder, its --type or the --device", setup.decoder.fingerprint()},
          {"the training data", hash_of(setup.train)},
          {"the dev data", hash_of(setup.dev)},
          {"--init", setup.init ? Hasher().update(setup.init->mapping().bytes()).hex() : "not given"},
          {"--steps", or_default(o.steps)},
          {"--epochs", or_default(o.epochs)},
          {"--minutes", or_default(o.minutes)},
          {"--layer", text(shape.encoder_layer)},
          {"--pool", text(shape.pool)},
          {"--positions", text(shape.positions)},
          {"--batch", text(o.batch.clips)},
          {"--batch-frames", text(o.batch.frames)},
          {"--accumulate", text(o.accumulate)},
          {"--learning-rate", text(setup.learning_rate)},
          {"--warmup", or_default(o.warmup)},
          {"--beta2", text(o.optimizer.beta2)},
          {"--weight-decay", text(o.optimizer.weight_decay)},
          {"--clip-norm", text(o.optimizer.max_norm)},
          {"--dropout", text(o.dropout)},
          {"--mask", text(o.mask)},
          {"--seed", text(o.seed)},
          {"--eval-every", or_default(o.eval_every)},
          {"--patience", or_default(o.patience)}};
}

}  // namespace

TrainingFiles::TrainingFiles(const fs::path& output) : adapter(output) {
  // Only this ending is dropped, so that "run.1" and "run.2" do not share a checkpoint.
  const std::string stem = output.extension() == ".safetensors" ? fs::path(output).replace_extension() : output;
  checkpoint = stem + ".checkpoint.safetensors";
  log = stem + ".log.jsonl";
  plot = stem + ".loss.svg";
}

// The quick checks come first, so that a slip costs no download.
TrainingSetup::TrainingSetup(const Context& context, const TrainOptions& options)
    : train_rows(read_rows(options.train, options.manifest)),
      dev_rows(read_rows(options.dev, options.manifest)),
      files(claim_files(options, *this)),
      init(options.init.empty() ? std::nullopt : std::optional(ModelFile(options.init, FileKind::adapter))),
      encoder(context, options.encoder),
      decoder(context, options.decoder),
      reader(encoder, context.threads, options.crop_s),
      tokenizer(tokenizer_of(decoder.file())),
      info(describe_adapter(options, *this)),
      learning_rate(options.learning_rate.value_or(default_learning_rate(decoder.decoder().transformer))) {
  const size_t train_count = train_rows.size();
  std::ranges::move(dev_rows, std::back_inserter(train_rows));
  train = prepare_examples(
      std::move(train_rows), reader, encoder.encoder(),
      [&](std::string_view text) { return make_target(text, options, *this); }, context.reporter);

  size_t longest = 0;
  for (const Example& example : train) {
    for (const std::vector<int32_t>& target : example.targets) longest = std::max(longest, target.size());
  }
  info.search.max_tokens =
      options.search.max_tokens.value_or(std::max(info.search.max_tokens, 2 * static_cast<int>(longest)));

  std::move(train.begin() + static_cast<ptrdiff_t>(train_count), train.end(), std::back_inserter(dev));
  train.resize(train_count);
  if (dev.empty()) dev = hold_out(train, Random(0));  // the same clips for every seed, so that runs compare
  settings = settings_of(options, *this);
}

}  // namespace stapes
