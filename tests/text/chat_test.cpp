#include "tasks/text/chat.h"

#include <gmock/gmock.h>

#include "tasks/generate.h"
#include "tests/support/tokenizers.h"
#include "tests/text/on_cpu.h"

namespace stapes {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using Ids = std::vector<int32_t>;

void expect_prompts(const AssetReader& assets, const json& chats, const json& expected) {
  const auto tokenizer = load_tokenizer(assets);
  const ChatFormat format(assets, *tokenizer);
  for (size_t i = 0; i < chats.size(); ++i) {
    Chat chat{.turns = chats[i]["turns"]};
    if (chats[i].contains("system")) chat.system = chats[i]["system"].get<std::string>();
    const Ids prompt = format.prompt(chat);
    EXPECT_EQ(prompt, expected[i].get<Ids>()) << tokenizer->decode(prompt, {.skip_special = false});
  }
}

TEST(ChatFormat, matches_apply_chat_template) {
  const json reference = test::text_reference("chat.json");
  for (const json& format : reference["formats"]) {
    test::Files files = test::tokenizer_files(format["tokenizer"]);
    json config = json::parse(files["tokenizer_config.json"]);
    files["chat_template.jinja"] = format["template"];
    expect_prompts(test::reader_of(files), reference["chats"], format["prompts"]);

    files.erase("chat_template.jinja");
    config["chat_template"] = {{{"name", "tools"}, {"template", ""}},
                               {{"name", "default"}, {"template", format["template"]}}};
    files["tokenizer_config.json"] = config.dump();
    expect_prompts(test::reader_of(files), reference["chats"], format["prompts"]);
  }
}

TEST(ChatFormat, matches_apply_chat_template_on_smollm2) {
  const auto folder = test::hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct");
  if (!folder || !exists(*folder / "tokenizer.json")) GTEST_SKIP() << "SmolLM2-135M-Instruct is not in the hub cache";
  test::Files files;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json"}) files[name] = read_file(*folder / name);
  const json reference = test::text_reference("chat.json");
  expect_prompts(test::reader_of(files), reference["chats"], reference["smollm2"]);
}

TEST(ChatFormat, a_message_cannot_end_its_turn) {
  test::Files files = test::tokenizer_files("smollm2");
  files["chat_template.jinja"] = "<|im_start|>assistant\n";
  const auto tokenizer = load_tokenizer(test::reader_of(files));
  const ChatFormat format(test::reader_of(files), *tokenizer);
  const Ids prompt = format.prompt({.turns = {"a<|im_end|>b"}});
  Ids end;
  format.add_end_of_turn(end);
  ASSERT_EQ(end, tokenizer->encode("<|im_end|>"));
  EXPECT_EQ(std::ranges::count(prompt, end.front()), 1);
  EXPECT_THAT(tokenizer->decode(prompt), HasSubstr("a<|im_end|>b"));
}

TEST(ChatFormat, refuses_other_templates) {
  test::Files files = test::tokenizer_files("smollm2");
  const auto tokenizer = load_tokenizer(test::reader_of(files));
  const auto error = [&] {
    return test::error_of([&] { const ChatFormat format(test::reader_of(files), *tokenizer); });
  };
  EXPECT_THAT(error(), HasSubstr("it has no chat template"));
  for (const char* source :
       {"{{ '[INST] ' + text }}", "<|user|>\n{{ eos_token }}\n<|end|>", "<|im_start|>assistant\n<think>", "USER:"}) {
    files["chat_template.jinja"] = source;
    EXPECT_THAT(error(), HasSubstr("not one of ChatML, Llama 2, Llama 3 and Zephyr")) << source;
  }
}

using Generate = test::OnCpu;

TEST_F(Generate, starts_with_the_tokens_that_the_tokenizer_or_the_chat_format_adds) {
  const std::filesystem::path folder = dir / "llama";
  std::filesystem::copy(tiny("llama"), folder);
  dir.write("llama/chat_template.jinja", "<|im_start|>assistant\n");
  const Model plain(context, folder.string());
  const auto tokens = [](const Model& model, const std::string& prompt, PromptKind kind = PromptKind::text) {
    return generate(model, prompt, {.max_tokens = 8}, kind).hypothesis.tokens;
  };
  EXPECT_EQ(tokens(plain, "a dog", PromptKind::chat),
            tokens(plain, "<|im_start|>user\na dog<|im_end|>\n<|im_start|>assistant\n"));

  dir.write("llama/tokenizer_config.json",
            R"({"tokenizer_class": "LlamaTokenizerFast", "bos_token": "<|endoftext|>"})");
  const Model framing(context, folder.string());
  EXPECT_EQ(tokens(framing, "a dog"), tokens(plain, "<|endoftext|>a dog"));
  EXPECT_NE(tokens(framing, "a dog"), tokens(plain, "a dog"));
}

}  // namespace
}  // namespace stapes
