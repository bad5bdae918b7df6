#include "families/tokenizer/tokenizer_json.h"

#include <nlohmann/json.hpp>

#include "io/store/failed_download.h"

namespace togguf::families {
namespace {

// Takes model.vocab and model.merges into a Vocabulary, and the rest into a tree.
class TokenizerEvents final : public nlohmann::json_sax<nlohmann::json> {
 public:
  TokenizerEvents(nlohmann::json& rules, Vocabulary& vocabulary) : rules_(rules), vocabulary_(vocabulary) {}

  bool null() override { return keep(nullptr); }
  bool boolean(bool value) override { return keep(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool number_integer(int64_t value) override { return in_pair() ? score(value) : keep(value); }
  bool number_float(double value, const std::string& /*text*/) override {
    return in_pair() ? score(value) : keep(value);
  }
  bool number_unsigned(uint64_t value) override {
    if (in_pair()) return score(value);
    if (list_ != List::vocab_by_text) return keep(value);
    if (value < vocabulary_.tokens.size() && !vocabulary_.tokens[value].text.empty()) {
      throw InputError(vocabulary_.file, "model.vocab gives id {} to two tokens", value);
    }
    vocabulary_.put(value, {.text = key_});
    return true;
  }
  bool string(std::string& text) override {
    if (in_pair() && items_in_pair_++ == 0) {
      key_ = text;
    } else if (in_pair() && list_ == List::merges) {
      vocabulary_.add_merge(key_, text);
    } else if (list_ == List::merges) {
      if (text.starts_with("#version")) return true;  // the first line of a merges.txt
      const size_t space = std::min(text.find(' '), text.size());
      const std::string_view merge = text;
      vocabulary_.add_merge(merge.substr(0, space), merge.substr(std::min(space + 1, merge.size())));
    } else {
      return keep(text);
    }
    return true;
  }
  bool key(std::string& text) override {
    key_ = text;
    if (open_.size() == 1) in_model_ = text == "model";
    return true;
  }
  bool start_object(size_t /*size*/) override { return open(nlohmann::json::value_t::object); }
  bool start_array(size_t /*size*/) override { return open(nlohmann::json::value_t::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception&) override {
    return false;
  }

 private:
  enum class List { none, vocab_by_text, vocab_with_scores, merges };

  bool in_pair() const { return items_in_pair_ >= 0; }

  InputError malformed() const {
    return {vocabulary_.file, "model.{} has a malformed entry", list_ == List::merges ? "merges" : "vocab"};
  }

  bool score(double value) {
    if (list_ != List::vocab_with_scores || items_in_pair_++ != 1) throw malformed();
    vocabulary_.put(vocabulary_.tokens.size(), {.text = key_, .score = static_cast<float>(value)});
    return true;
  }

  bool keep(nlohmann::json value) { return insert(std::move(value)) != nullptr; }

  nlohmann::json* insert(nlohmann::json value) {
    if (list_ != List::none) throw malformed();
    if (open_.empty()) return &(rules_ = std::move(value));
    nlohmann::json& parent = *open_.back();
    return parent.is_array() ? &parent.emplace_back(std::move(value)) : &(parent[key_] = std::move(value));
  }

  bool open(nlohmann::json::value_t type) {
    const bool is_array = type == nlohmann::json::value_t::array;
    if (list_ != List::none) {
      if (!is_array || in_pair() || list_ == List::vocab_by_text) throw malformed();
      items_in_pair_ = 0;
    } else if (in_model_ && open_.size() == 2 && key_ == "vocab") {
      list_ = is_array ? List::vocab_with_scores : List::vocab_by_text;
    } else if (in_model_ && open_.size() == 2 && key_ == "merges") {
      list_ = List::merges;
    } else {
      open_.push_back(insert(type));
    }
    return open_.size() <= kMaxJsonDepth;
  }

  bool close() {
    if (in_pair()) {
      if (std::exchange(items_in_pair_, -1) != 2) throw malformed();
    } else if (std::exchange(list_, List::none) == List::none) {
      open_.pop_back();
    }
    return true;
  }

  nlohmann::json& rules_;
  Vocabulary& vocabulary_;
  std::vector<nlohmann::json*> open_;
  std::string key_;  // the last key, or a pair's first item
  bool in_model_ = false;
  List list_ = List::none;
  int items_in_pair_ = -1;
};

void collect_steps(const Json& step, std::vector<Json>& steps) {
  if (type_of_step(step) != "Sequence") return steps.push_back(step);
  for (const Json& inner : step.at({"normalizers", "pretokenizers", "processors"}).elements()) {
    collect_steps(inner, steps);
  }
}

}  // namespace

TokenizerJson parse_tokenizer_json(std::string_view text, const Path& origin) {
  io::refuse_failed_download(text, origin);
  nlohmann::json rules;
  Vocabulary vocabulary;
  vocabulary.file = origin;
  TokenizerEvents events(rules, vocabulary);
  if (!nlohmann::json::sax_parse(text, &events)) {
    Json::parse(text, origin);  // throws, with the place and the cause
    throw InputError(origin, "holds NaN or Infinity, which no tokenizer does");
  }
  if (vocabulary.tokens.empty()) throw InputError(origin, "has no model.vocab");
  return {Json::parse(rules.dump(), origin), std::move(vocabulary)};
}

std::vector<Json> steps_of(const Json& rules, std::string_view stage) {
  std::vector<Json> steps;
  if (const auto step = rules.find(stage)) collect_steps(*step, steps);
  return steps;
}

std::string_view type_of_step(const Json& step) { return step.get<std::string_view>("type"); }

}  // namespace togguf::families
