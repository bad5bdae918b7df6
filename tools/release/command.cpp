#include "tools/release/command.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace togguf::tools {
namespace {

class CommandWords {
 public:
  void flag(const char* name, bool is_set) {
    if (is_set) words.emplace_back(name);
  }
  void add(const char* name, const std::string& value) { words.insert(words.end(), {name, value}); }
  void add(const char* name, uint64_t value) { add(name, std::to_string(value)); }
  void add(const char* name, const Path& value) { add(name, argument_of(value)); }
  void add(const char* name, const LoraMerge& lora) {
    add(name, argument_of(lora.adapter) + (lora.scale == 1 ? "" : fmt::format(":{}", lora.scale)));
  }
  template <typename T>
  void add(const char* name, const std::optional<T>& value) {
    if (value) add(name, *value);
  }
  template <typename T>
  void add(const char* name, const std::vector<T>& values) {
    for (const T& value : values) add(name, value);
  }

  std::string line() const {
    std::vector<std::string> quoted;
    std::ranges::transform(words, std::back_inserter(quoted), shell_word);
    return join(quoted, " ");
  }

  std::vector<std::string> words;

 private:
  static std::string argument_of(const Path& path) {
    return path.string().starts_with("hf://") ? path.string() : (path / "").parent_path().filename().string();
  }
};

void add_quantize_words(CommandWords& words, const QuantizeOptions& options) {
  words.add("--imatrix", options.imatrix);
  words.add("--imatrix", options.more_imatrices);
  words.flag("--no-feedback", options.no_feedback);
  words.add("--include-weights", options.include_weights);
  words.add("--exclude-weights", options.exclude_weights);
  for (const TensorTypeRule& rule : options.tensor_types) {
    rule.file ? words.add("--tensor-type-file", *rule.file) : words.add("--tensor-type", rule.rule);
  }
  words.add("--output-tensor-type", options.output_tensor_type);
  words.add("--token-embedding-type", options.token_embedding_type);
  words.flag("--leave-output-tensor", options.leave_output_tensor);
  words.flag("--pure", options.pure);
  words.flag("--allow-requantize", options.allow_requantize);
  if (!options.prune_layers.empty())
    words.add("--prune-layers", fmt::format("{}", fmt::join(options.prune_layers, ",")));
}

void add_ladder_words(CommandWords& words, const ReleaseRecord& record) {
  std::vector<std::string> types;
  std::vector<std::string> sizes;
  for (const RecordedModel& item : record.models) {
    const RungChoice& choice = item.choice;
    if (!choice.variant.empty()) {
      words.add("--variant", fmt::format("{}={} {}", choice.variant, choice.type, join(choice.rules, " ")));
    } else if (!choice.type.empty()) {
      types.push_back(choice.type);
    } else {
      sizes.push_back(choice.fit_bytes > 0 ? std::to_string(choice.fit_bytes) : fmt::format("{}bpw", choice.fit_bits));
    }
  }
  if (!types.empty()) words.add("--type", join(types, ","));
  if (!sizes.empty()) words.add("--fit", join(sizes, ","));
}

}  // namespace

std::vector<std::string> option_words(const ReleaseOptions& options) {
  const ConvertOptions& convert = options.convert;
  CommandWords words;
  words.add("--text", options.text.files);
  if (options.text.chunk_tokens != TextOptions().chunk_tokens) words.add("--chunk-tokens", options.text.chunk_tokens);
  words.add("--chunks", options.text.chunks);
  words.flag("--parse-special", options.text.parse_special);
  words.add("--score-text", options.score_texts);
  if (options.score_chunks != ReleaseOptions().score_chunks) words.add("--score-chunks", options.score_chunks);
  words.flag("--no-runtime", options.no_runtime);
  words.add("--name", options.name);
  words.add("--base-model", options.base_model);
  words.flag("--keep-all", options.keep_all);

  words.add("--lora", convert.checkpoint.loras);
  words.add("--pre-tokenizer", convert.checkpoint.pre_tokenizer);
  words.flag("--prediction-layers", convert.checkpoint.prediction_layers);
  words.add("--mmproj-type", convert.mmproj_type);
  words.add("--split-max-size", convert.split_max_size);
  add_quantize_words(words, convert.quantize);
  words.add("--set", convert.edits.set);
  words.add("--unset", convert.edits.unset);
  words.add("--chat-template", convert.edits.chat_template);
  return words.words;
}

std::vector<std::string> remake_commands(const ReleaseRecord& record) {
  const std::string folder = record.source.name + "-GGUF";
  CommandWords release = {{"togguf", "release", record.source.argument, "-o", folder}};
  add_ladder_words(release, record);
  release.words.insert(release.words.end(), record.method.options.begin(), record.method.options.end());
  std::vector<std::string> commands = {release.line()};
  for (const RecordedEdit& edit : record.edits) {
    CommandWords words = {{"togguf", "edit", folder}};
    words.add("--set", edit.set);
    words.add("--unset", edit.unset);
    if (edit.chat_template) words.add("--chat-template", std::string(kTemplateName));
    commands.push_back(words.line());
  }
  return commands;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-.,/:@=+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  if (std::ranges::none_of(text, is_control)) return "'" + replace_all(text, "'", R"('\'')") + "'";
  std::string word = "$'";
  for (const char c : text) {
    word += is_control(c) || c == '\'' || c == '\\' ? fmt::format("\\x{:02x}", static_cast<unsigned char>(c))
                                                    : std::string(1, c);
  }
  return word + "'";
}

}  // namespace togguf::tools
