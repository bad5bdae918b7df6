#include "tools/ollama/chat_format.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"

namespace togguf::tools {
namespace {

using JinjaMarkers = std::vector<std::string_view>;

struct BuiltInRenderer {
  JinjaMarkers markers;
  std::string_view architecture;  // how it starts
  const char* renderer;
  const char* stop;
  const char* parser = renderer;
};

struct Turn {
  const char* open;
  const char* close;
};

struct TurnFormat {
  const char* name;
  JinjaMarkers markers;
  Turn system;
  Turn user;
  Turn assistant;
  std::vector<std::string> stops;
  bool system_in_first_turn = false;
  const char* prefix = "";
};

// In both tables the first match holds, so the more particular come first.
std::vector<BuiltInRenderer> built_in_renderers() {
  return {
      {{"<|turn>"}, "", "gemma4", "<turn|>"},
      {{"<｜User｜>", "not thinking is defined"}, "", "deepseek3.1", "<｜end▁of▁sentence｜>", "deepseek3"},
      {{"<|im_start|>", "<function="}, "nemotron_h", "nemotron-3-nano", "<|im_end|>"},
      {{"<|im_start|>", "<function=", "<think>"}, "", "qwen3.5", "<|im_end|>"},
      {{"<|im_start|>", "<function="}, "", "qwen3-coder", "<|im_end|>"},
      {{"<|im_start|>", "<tools>", "assistant\\n<think>\\n'"}, "qwen", "qwen3-vl-thinking", "<|im_end|>"},
      {{"[gMASK]<sop>", "<|begin_of_image|>"}, "glm4", "glm-ocr", "<|user|>"},
      {{"[gMASK]<sop>", "<arg_key>", "<|user|>{{"}, "", "glm-4.7", "<|user|>"},
  };
}

std::vector<TurnFormat> turn_formats() {
  return {
      {"Kimi",
       {"<|im_middle|>"},
       {"<|im_system|>system<|im_middle|>", "<|im_end|>"},
       {"<|im_user|>user<|im_middle|>", "<|im_end|>"},
       {"<|im_assistant|>assistant<|im_middle|>", "<|im_end|>"},
       {"<|im_end|>"}},
      {"Phi-4",
       {"<|im_sep|>"},
       {"<|im_start|>system<|im_sep|>", "<|im_end|>"},
       {"<|im_start|>user<|im_sep|>", "<|im_end|>"},
       {"<|im_start|>assistant<|im_sep|>", "<|im_end|>"},
       {"<|im_end|>"}},
      {"ChatML",
       {"<|im_start|>"},
       {"<|im_start|>system\n", "<|im_end|>\n"},
       {"<|im_start|>user\n", "<|im_end|>\n"},
       {"<|im_start|>assistant\n", "<|im_end|>\n"},
       {"<|im_end|>", "<|im_start|>"}},
      {"Llama 3",
       {"<|start_header_id|>"},
       {"<|start_header_id|>system<|end_header_id|>\n\n", "<|eot_id|>"},
       {"<|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|>"},
       {"<|start_header_id|>assistant<|end_header_id|>\n\n", "<|eot_id|>"},
       {"<|eot_id|>", "<|start_header_id|>"}},
      {"Llama 4",
       {"<|header_start|>"},
       {"<|header_start|>system<|header_end|>\n\n", "<|eot|>"},
       {"<|header_start|>user<|header_end|>\n\n", "<|eot|>"},
       {"<|header_start|>assistant<|header_end|>\n\n", "<|eot|>"},
       {"<|eot|>", "<|header_start|>"}},
      {"Gemma",
       {"<start_of_turn>"},
       {"", "\n\n"},
       {"<start_of_turn>user\n", "<end_of_turn>\n"},
       {"<start_of_turn>model\n", "<end_of_turn>\n"},
       {"<end_of_turn>"},
       true},
      {"Mistral v7",
       {"[SYSTEM_PROMPT]", "[INST]"},
       {"[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"},
       {"[INST]", "[/INST]"},
       {"", "</s>"},
       {"</s>", "[INST]"}},
      {"Llama 2",
       {"<<SYS>>", "[INST]"},
       {"<<SYS>>\n", "\n<</SYS>>\n\n"},
       {"[INST] ", " [/INST]"},
       {"", " </s><s>"},
       {"</s>", "[INST]"},
       true},
      {"Mistral v1", {" [/INST]"}, {"", "\n\n"}, {"[INST] ", " [/INST]"}, {"", "</s>"}, {"</s>", "[INST]"}, true},
      {"Mistral v3", {"[INST] "}, {"", "\n\n"}, {"[INST] ", "[/INST]"}, {"", "</s>"}, {"</s>", "[INST]"}, true},
      {"Mistral Tekken", {"[INST]"}, {"", "\n\n"}, {"[INST]", "[/INST]"}, {"", "</s>"}, {"</s>", "[INST]"}, true},
      {"Command R",
       {"<|START_OF_TURN_TOKEN|>"},
       {"<|START_OF_TURN_TOKEN|><|SYSTEM_TOKEN|>", "<|END_OF_TURN_TOKEN|>"},
       {"<|START_OF_TURN_TOKEN|><|USER_TOKEN|>", "<|END_OF_TURN_TOKEN|>"},
       {"<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>", "<|END_OF_TURN_TOKEN|>"},
       {"<|END_OF_TURN_TOKEN|>"}},
      {"DeepSeek V3",
       {"<｜User｜>"},
       {"", ""},
       {"<｜User｜>", ""},
       {"<｜Assistant｜>", "<｜end▁of▁sentence｜>"},
       {"<｜end▁of▁sentence｜>", "<｜User｜>"}},
      {"DeepSeek V2",
       {"'User: '", "'Assistant:'"},
       {"", "\n\n"},
       {"User: ", "\n\n"},
       {"Assistant:", "<｜end▁of▁sentence｜>"},
       {"<｜end▁of▁sentence｜>", "\nUser:"}},
      {"MiniMax", {"]~b]"}, {"]~b]system\n", "[e~[\n"}, {"]~b]user\n", "[e~[\n"}, {"]~b]ai\n", "[e~[\n"}, {"[e~["}},
      {"GLM",
       {"[gMASK]<sop>"},
       {"<|system|>\n", ""},
       {"<|user|>\n", ""},
       {"<|assistant|>", ""},
       {"<|user|>", "<|observation|>"},
       false,
       "[gMASK]<sop>"},
      {"Phi-4-mini",
       {"'<|assistant|>'", "<|end|>"},
       {"<|system|>", "<|end|>"},
       {"<|user|>", "<|end|>"},
       {"<|assistant|>", "<|end|>"},
       {"<|end|>"}},
      {"Phi-3",
       {"<|assistant|>", "<|end|>"},
       {"<|system|>\n", "<|end|>\n"},
       {"<|user|>\n", "<|end|>\n"},
       {"<|assistant|>\n", "<|end|>\n"},
       {"<|end|>"}},
      {"Zephyr",
       {"<|user|>", "<|assistant|>", "eos_token"},
       {"<|system|>\n", "$EOS\n"},
       {"<|user|>\n", "$EOS\n"},
       {"<|assistant|>\n", "$EOS\n"},
       {"<|user|>"}},
  };
}

// In every template, $replying says that the last message was the assistant's. Its turn is then still open, so that
// a client can have the model go on with it.
constexpr std::string_view kTurnsTemplate =
    R"({{ $replying := false }}{{ $system := .System }}{{ range .Messages }})"
    R"({{ if $replying }}$ASSISTANT_CLOSE{{ end }}{{ $replying = eq .Role "assistant" }})"
    R"({{ if $replying }}$ASSISTANT_OPEN{{ .Content }})"
    R"({{ else if eq .Role "system" }}$SYSTEM_TURN)"
    R"({{ else }}$USER_OPEN$SYSTEM_INSIDE{{ .Content }}$USER_CLOSE{{ end }})"
    R"({{ end }}{{ if not $replying }}$ASSISTANT_OPEN{{ end }})";

// ChatML with JSON tool calls. Ollama learns the tags around thoughts and calls from where the fields stand.
constexpr std::string_view kToolsTemplate = R"({{ if or .System .Tools }}<|im_start|>system
{{ .System }}{{ if .Tools }}{{ if .System }}

{{ end }}# Tools

These functions are available:
<tools>{{ range .Tools }}
{{ json . }}{{ end }}
</tools>

To call one, reply with its name and arguments as JSON between these tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>{{ end }}<|im_end|>
{{ end }}{{ $replying := false }}{{ range .Messages }}{{ if $replying }}<|im_end|>
{{ end }}{{ $replying = eq .Role "assistant" }}{{ if $replying }}<|im_start|>assistant
$THOUGHTS{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": {{ json .Function.Name }}, "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}{{ else if eq .Role "tool" }}<|im_start|>user
<tool_response>
{{ .Content }}
</tool_response><|im_end|>
{{ else if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}{{ if not $replying }}<|im_start|>assistant
$NO_THOUGHTS{{ end }})";
constexpr std::string_view kThoughts =
    "{{ if and .Thinking .ToolCalls }}<think>\n{{ .Thinking }}\n</think>\n\n{{ end }}";
constexpr std::string_view kNoThoughts = "{{ if and .IsThinkSet (not .Think) }}<think>\n\n</think>\n\n{{ end }}";

// Ollama parses gpt-oss's replies when the template holds <|start|> and <|end|>.
constexpr std::string_view kHarmonyTemplate =
    R"(<|start|>system<|message|>$IDENTITYCurrent date: {{ currentDate }}

Reasoning: {{ or .ThinkLevel "medium" }}

# Valid channels: analysis, commentary, final. Channel must be included for every message.<|end|>)"
    R"({{ if .System }}<|start|>developer<|message|># Instructions

{{ .System }}<|end|>{{ end }}{{ $replying := false }}{{ range .Messages }})"
    R"({{ if $replying }}<|end|>{{ end }}{{ $replying = eq .Role "assistant" }})"
    R"({{ if $replying }}<|start|>assistant<|channel|>final<|message|>{{ .Content }})"
    R"({{ else if ne .Role "system" }}<|start|>user<|message|>{{ .Content }}<|end|>{{ end }})"
    R"({{ end }}{{ if not $replying }}<|start|>assistant{{ end }})";

std::string token_of_role(const Metadata& metadata, const std::string& role) {
  const Value* tokens = metadata.find("tokenizer.ggml.tokens");
  const std::vector<std::string_view> texts = tokens != nullptr ? tokens->texts() : std::vector<std::string_view>();
  const double id = metadata.number("tokenizer.ggml." + role + "_token_id").value_or(-1);
  return id >= 0 && id < texts.size() ? std::string(texts[static_cast<size_t>(id)]) : "";
}

// A token's text must not open an action, alone or with the brace of the next one.
std::string go_text(std::string_view text) { return replace_all(text, "{", R"({{ "{" }})"); }

std::string turns_template(const TurnFormat& format, std::string_view eos) {
  const auto system = [&](const char* text) {
    return fmt::format("{}{}{}", format.system.open, text, format.system.close);
  };
  const std::string inside = "{{ if $system }}" + system("{{ $system }}") + R"({{ $system = "" }}{{ end }})";
  const std::pair<std::string_view, std::string> parts[] = {
      {"$SYSTEM_TURN", format.system_in_first_turn ? "" : system("{{ .Content }}")},
      {"$SYSTEM_INSIDE", format.system_in_first_turn ? inside : ""},
      {"$USER_OPEN", format.user.open},
      {"$USER_CLOSE", format.user.close},
      {"$ASSISTANT_OPEN", format.assistant.open},
      {"$ASSISTANT_CLOSE", format.assistant.close},
      {"$EOS", go_text(eos)},
  };
  std::string text = format.prefix + std::string(kTurnsTemplate);
  for (const auto& [name, part] : parts) text = replace_all(text, name, part);
  return text;
}

}  // namespace

std::optional<ChatFormat> recognize_chat_format(const Metadata& metadata) {
  const std::string_view jinja = metadata.text("tokenizer.chat_template").value_or("");
  const auto has = [&](const JinjaMarkers& markers) {
    return std::ranges::all_of(markers,
                               [&](std::string_view marker) { return jinja.find(marker) != std::string_view::npos; });
  };
  for (const BuiltInRenderer& known : built_in_renderers()) {
    if (has(known.markers) && metadata.architecture().starts_with(known.architecture)) {
      return ChatFormat{known.renderer, "", known.renderer, known.parser, {known.stop}};
    }
  }
  const bool takes_tools = RE2::PartialMatch(std::string(jinja), R"(\{[{%][^}]*\btools\b)");
  if (has({"<|start|>", "<|channel|>"})) {
    // Harmony's system turn is not the user's system prompt, and so is there in every chat.
    const std::string identity = find_default_prompt(jinja, "", "").text;
    return ChatFormat{
        .name = "Harmony",
        .go_template = replace_all(kHarmonyTemplate, "$IDENTITY", identity.empty() ? "" : go_text(identity) + "\n"),
        .loses_tools = takes_tools};
  }

  for (const TurnFormat& format : turn_formats()) {
    if (!has(format.markers)) continue;
    ChatFormat found = {format.name, turns_template(format, token_of_role(metadata, "eos")), "", "", format.stops};
    found.default_prompt = find_default_prompt(jinja, format.system.open, format.system.close);
    found.loses_tools = takes_tools;
    if (found.name == "ChatML" && has({"<tools>", "<tool_call>"})) {
      found.loses_tools = false;
      const bool thinks = has({"enable_thinking"});
      found.go_template = replace_all(replace_all(kToolsTemplate, "$THOUGHTS", thinks ? kThoughts : ""), "$NO_THOUGHTS",
                                      thinks ? kNoThoughts : "");
    }
    // Where the tokenizer adds no BOS, the Jinja template may have.
    const std::string bos = token_of_role(metadata, "bos");
    const bool is_marker = found.go_template.find(bos) != std::string::npos;
    if (metadata.number("tokenizer.ggml.add_bos_token") == 0 && (has({"bos_token"}) || (!is_marker && has({bos})))) {
      found.go_template.insert(0, go_text(bos));
    }
    return found;
  }
  return std::nullopt;
}

}  // namespace togguf::tools
