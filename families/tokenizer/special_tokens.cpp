#include "families/tokenizer/special_tokens.h"

#include <algorithm>
#include <array>

#include "families/tokenizer/tokenizer_json.h"

namespace togguf::families {
namespace {

using TokenId = std::optional<uint32_t>;

// llama.cpp stops at these whatever the keys say.
constexpr std::string_view kBuiltInStops[] = {"<|eot_id|>",
                                              "<|im_end|>",
                                              "<|end|>",
                                              "<|return|>",
                                              "<|call|>",
                                              "<|flush|>",
                                              "<|calls|>",
                                              "<end_of_turn>",
                                              "<|endoftext|>",
                                              "<|eom_id|>",
                                              "<EOT>",
                                              "_<EOT>",
                                              "[EOT]",
                                              "[EOS]",
                                              "</s>",
                                              "<|end_of_text|>",
                                              "<eos>",
                                              "<turn|>",
                                              "<end_of_utterance>",
                                              "<|tool_response>",
                                              "<｜end▁of▁sentence｜>"};

// The tokens that the post-processor of tokenizer.json puts around a text.
struct Framing {
  std::vector<std::string> before;
  std::vector<std::string> after;
  std::vector<std::string> between_two;
};

// A template's special tokens, in the runs that its texts part.
std::vector<std::vector<std::string>> special_runs(const Json& processor, std::string_view form) {
  std::vector<std::vector<std::string>> runs(1);
  if (const auto items = processor.find(form)) {
    for (const Json& item : items->elements()) {
      if (const auto token = item.find("SpecialToken")) {
        runs.back().push_back(token->get<std::string>("id"));
      } else {
        runs.emplace_back();
      }
    }
  }
  runs.resize(std::max<size_t>(runs.size(), 2));
  return runs;
}

Framing framing_of(const Json& rules) {
  Framing framing;
  for (const Json& processor : steps_of(rules, "post_processor")) {
    const std::string_view type = type_of_step(processor);
    if (type == "TemplateProcessing") {
      const auto single = special_runs(processor, "single");
      framing = {single[0], single[1], special_runs(processor, "pair")[1]};
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      const auto text_of = [&](std::string_view role) {
        const std::vector<Json> text_and_id = processor.at(role).elements();
        if (text_and_id.empty()) throw processor.at(role).error("names no token");
        return text_and_id[0].as<std::string>();
      };
      framing = {{text_of("cls")}, {text_of("sep")}, std::vector(type == "BertProcessing" ? 1 : 2, text_of("sep"))};
    }
  }
  return framing;
}

class SpecialTokens {
 public:
  SpecialTokens(const TokenizerFiles& files, const Vocabulary& vocabulary, Metadata& keys, Notices& notices)
      : files_(files), vocabulary_(vocabulary), keys_(keys), notices_(notices) {}

  void write() {
    const bool word_piece = vocabulary_.algorithm == Algorithm::word_piece;
    const bool pieces = !word_piece && vocabulary_.algorithm != Algorithm::byte_level_bpe;
    const auto usual = [&](const char* in_bert, const char* in_pieces) {
      return word_piece ? in_bert : pieces ? in_pieces : "";
    };
    sep_ = role("sep", usual("[SEP]", ""));
    bos_ = word_piece ? role("cls", "[CLS]") : role("bos", usual("", "<s>"));
    eos_ = word_piece ? sep_ : role("eos", usual("", "</s>"));
    unknown_ = role("unk", usual("[UNK]", "<unk>"));
    eot_ = role("eot", "");
    add_family_roles();
    frame_text();
    choose_stops();

    set_id("bos", bos_);
    set_id("eos", eos_);
    set_id("eot", eot_);
    set_id("eom", eom_);
    set_id("unknown", unknown_);
    set_id("seperator", sep_);  // llama.cpp's spelling
    set_id("padding", role("pad", usual("[PAD]", "")));
    set_id("mask", role("mask", usual("[MASK]", "")));
  }

 private:
  void set_id(std::string_view role, TokenId id) {
    if (id) keys_.set(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  }

  TokenId named_in(const Json& file, const std::string& key) const {
    const auto token = file.find(key);
    return token ? vocabulary_.find(token_content(*token)) : std::nullopt;
  }

  // A number or a list. Configs hold -1 for none, and ids from a model with another vocabulary.
  std::vector<uint32_t> ids_in(const std::optional<Json>& value) const {
    std::vector<uint32_t> ids;
    if (!value) return ids;
    for (const Json& item : value->is_array() ? value->elements() : std::vector{*value}) {
      const int64_t id = item.is_null() ? -1 : item.as<int64_t>();
      if (id >= 0 && std::cmp_less(id, vocabulary_.tokens.size())) ids.push_back(id);
    }
    return ids;
  }

  TokenId first_id_in(const std::optional<Json>& value) const {
    const std::vector<uint32_t> ids = ids_in(value);
    return ids.empty() ? TokenId() : ids[0];
  }

  TokenId role(const std::string& name, std::string_view usual_text) const {
    const TokenId by_name = named_in(files_.settings, name + "_token");
    const TokenId by_config = first_id_in(files_.config_value(name + "_token_id"));
    // Kimi ends its turns with the config's token, and its tokenizer's is only the end of a document.
    const bool config_first = vocabulary_.file.filename() == "tiktoken.model" && name == "eos";
    for (const TokenId id :
         {config_first ? by_config : by_name, by_name, by_config, named_in(files_.special_map, name + "_token"),
          first_id_in(files_.generation.find(name + "_token_id"))}) {
      if (id) return id;
    }
    return vocabulary_.find(usual_text);
  }

  void add_family_roles() {
    const auto fill = [&](TokenId& id, std::string_view text) { id = id ? id : vocabulary_.find(text); };
    if (vocabulary_.pre_tokenizer == "glm4") {
      // A GLM ends its turn by opening the user's or a tool's.
      if (files_.quirks.bos.empty()) fill(bos_, "[gMASK]");
      fill(unknown_, "<|endoftext|>");
      fill(eot_, "<|user|>");
      fill(eom_, "<|observation|>");
    }
    if (!files_.quirks.bos.empty()) fill(bos_, files_.quirks.bos);
    if (!files_.quirks.end_of_turn.empty()) fill(eot_, files_.quirks.end_of_turn);
    if (vocabulary_.algorithm == Algorithm::sentencepiece) fill(eot_, "▁<EOT>");  // Code Llama
  }

  // Whether Hugging Face puts `id` at one end of a text, where the post-processor puts `framed`.
  bool adds(const std::string& flag, bool by_default, const std::vector<std::string>& framed, TokenId& id) {
    // These classes rebuild the post-processor from the flags. The others ignore the flags.
    const std::string name = files_.tokenizer_class();
    const bool obeys_flags = std::ranges::any_of(std::array{"Llama", "CodeLlama", "Gemma", "Cohere", "GPTNeoX"},
                                                 [&](const char* known) { return name.starts_with(known); });
    if (!files_.has_rules() || (obeys_flags && files_.settings.has(flag))) {
      return files_.settings.get(flag, by_default) && id;
    }
    const TokenId added = framed.size() == 1 ? vocabulary_.find(framed[0]) : std::nullopt;
    if (added) {
      id = added;
    } else if (!framed.empty()) {
      notices_.push_back({"runtime-differs",
                          fmt::format("{} frames every text with {} and more, which GGUF cannot say; prompts must hold "
                                      "those tokens themselves",
                                      files_.rules.file().string(), framed[0])});
    }
    return added.has_value();
  }

  // Training wants an EOS after each example, and the tokenizer is then saved so. After a prompt, it ends the text.
  bool ends_texts(const Framing& framing) {
    TokenId last = eos_;
    if (!adds("add_eos_token", files_.quirks.like_bert, framing.after, last)) return false;
    if (!files_.generates) {
      if (last != eos_ && !eot_) eot_ = eos_;
      eos_ = last;
      return true;
    }
    // The model has learned to end with it.
    if (!eos_) eos_ = last;
    if (last != eos_) trained_end_ = last;
    notices_.push_back({"end-token-not-added",
                        fmt::format("the tokenizer was saved as for training, to put {:.60} after every text; wrote "
                                    "add_eos_token as false, so that prompts do not end with it",
                                    vocabulary_.tokens[last.value()].text)});
    return false;
  }

  void frame_text() {
    const Framing framing = framing_of(files_.rules);
    const bool encoder = files_.quirks.like_bert;
    const bool like_llama =
        vocabulary_.algorithm == Algorithm::sentencepiece ||
        (vocabulary_.algorithm == Algorithm::unigram && files_.tokenizer_class().starts_with("Llama"));
    const bool adds_bos = adds("add_bos_token", encoder || like_llama, framing.before, bos_);
    const bool adds_eos = ends_texts(framing);

    // Between two texts llama.cpp puts the eos, if texts end with one, and then the separator, if told to.
    const size_t separator_at = framing.after.empty() ? 0 : 1;
    const TokenId separator =
        framing.between_two.size() > separator_at ? vocabulary_.find(framing.between_two[separator_at]) : std::nullopt;
    const bool adds_separator = separator && (separator == sep_ || separator == eos_);
    if (adds_separator) sep_ = separator;

    // llama.cpp starts Gemma 4's texts with a BOS whatever the key says, and the model needs it.
    keys_.set("tokenizer.ggml.add_bos_token", adds_bos || (vocabulary_.algorithm == Algorithm::piece_bpe && bos_));
    keys_.set("tokenizer.ggml.add_eos_token", adds_eos);
    keys_.set("tokenizer.ggml.add_sep_token", adds_separator);
  }

  void choose_stops() {
    std::vector<int32_t> stops;
    const auto add = [&](TokenId id) {
      if (id && std::ranges::count(stops, *id) == 0) stops.push_back(*id);
    };
    for (const TokenId id : {eos_, eot_, eom_, trained_end_, named_in(files_.settings, "eos_token")}) add(id);
    // Beside settings without this list, transformers lets special_tokens_map.json overrule them.
    if (!files_.settings.has("added_tokens_decoder")) add(named_in(files_.special_map, "eos_token"));
    for (const uint32_t id : ids_in(files_.generation.find("eos_token_id"))) add(id);
    for (const uint32_t id : ids_in(files_.config_value("eos_token_id"))) {
      // An ordinary token here is a default of the config's class that nobody changed.
      if (vocabulary_.tokens[id].type != TokenType::normal) add(id);
    }
    if (!eos_)
      notices_.push_back({"no-end-token", "the checkpoint names no end-of-text token, so llama.cpp will guess one"});
    if (stops.size() > 1) keys_.set("tokenizer.ggml.eos_token_ids", stops);  // Ollama's key

    // llama.cpp reads no list, but has two more roles that end a reply.
    for (const uint32_t id : stops) {
      const std::string& text = vocabulary_.tokens[id].text;
      if (id == eos_ || id == eot_ || id == eom_ || std::ranges::count(kBuiltInStops, text) > 0) continue;
      if (!eot_ || !eom_) {
        (eot_ ? eom_ : eot_) = id;
      } else {
        notices_.push_back({"stop-token-left-out",
                            fmt::format("llama.cpp has no room for the stop token {}; give it as a stop word", text)});
      }
    }
  }

  const TokenizerFiles& files_;
  const Vocabulary& vocabulary_;
  Metadata& keys_;
  Notices& notices_;
  TokenId bos_, eos_, eot_, eom_, unknown_, sep_, trained_end_;
};

}  // namespace

void add_special_tokens(const TokenizerFiles& files, const Vocabulary& vocabulary, Metadata& keys, Notices& notices) {
  SpecialTokens(files, vocabulary, keys, notices).write();
}

}  // namespace togguf::families
