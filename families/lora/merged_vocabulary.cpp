#include "families/lora/merged_vocabulary.h"

#include <algorithm>
#include <string_view>

#include "families/architecture.h"
#include "families/blocks/tied_head.h"
#include "families/lora/base_names.h"
#include "io/checkpoint/text_config.h"

namespace togguf::families {
namespace {

// Or an empty name.
template <typename Map>
std::string name_spelled(const Map& by_name, std::string_view spelling) {
  for (const auto& [name, value] : by_name) {
    if (name.find("layers.") == std::string::npos && common_spelling(name) == spelling) return name;
  }
  return "";
}

// The names of what an adapter has for the embedding, or for the head. Each may be empty.
struct VocabularyParts {
  VocabularyParts(const Adapter& adapter, std::string_view spelling)
      : token_rows(name_spelled(adapter.token_rows, spelling)) {
    const std::string saved = name_spelled(adapter.saved, spelling);
    (adapter.config.saves_module(saved.substr(0, saved.rfind('.'))) ? trained : copy) = saved;
    for (const AdaptedModule& each : adapter.modules) {
      if (each.name.find("layers.") == std::string::npos && common_spelling(each.name) == spelling) module = each.name;
    }
  }

  bool empty() const { return copy.empty() && trained.empty() && token_rows.empty() && module.empty(); }

  std::string copy;     // PEFT's of the base's tensor, perhaps resized
  std::string trained;  // one of the modules_to_save
  std::string token_rows;
  std::string module;
};

// Sets the key in the config and in its language model's part. Of two members with one key, the later holds.
Json with_text_setting(const Json& config, std::string_view key, std::string_view value) {
  std::string text = config.dump();
  text.back() = config.size() == 0 ? ' ' : ',';
  for (const char* part : {"thinker_config", "text_config", "llm_config", "language_config"}) {
    if (!config.has(part) || !config.at(part).is_object()) continue;
    text += fmt::format(R"("{}":{},)", part, with_text_setting(config.at(part), key, value).dump());
  }
  return Json::parse(fmt::format(R"({}"{}":{}}})", text, key, value), config.file());
}

}  // namespace

MergedVocabulary::MergedVocabulary(Adapter& adapter, MergeTarget& target)
    : folder_(adapter.folder),
      target_(target),
      embedding_(name_spelled(target.tensors, kEmbeddingSpelling)),
      head_(name_spelled(target.tensors, kHeadSpelling)) {
  if (embedding_.empty()) return;
  tokens_before_ = target.tensors.at(embedding_).size(0);
  if (architecture_of(target.keys).has_logits) untie(adapter);
}

bool MergedVocabulary::is_tied() const {
  if (head_.empty()) return true;
  const auto flag = io::text_config_of(target_.config).find({"tie_embedding", "tie_word_embeddings"});
  return ((flag && flag->as<bool>()) || target_.config.get("tie_word_embeddings", false)) &&
         is_exact_copy(target_.tensors.at(head_), target_.tensors.at(embedding_));
}

void MergedVocabulary::untie(Adapter& adapter) {
  const VocabularyParts of_embedding(adapter, kEmbeddingSpelling);
  const VocabularyParts of_head(adapter, kHeadSpelling);
  if ((of_embedding.empty() && of_head.empty()) || !is_tied()) return;
  View& shared = target_.tensors.at(embedding_);
  target_.tensors.erase(head_);
  for (const std::string& name : {of_head.copy, of_embedding.copy}) {
    if (name.empty()) continue;
    const View copy = adapter.saved.extract(name).mapped();
    if (copy.shape().size() != 2 || copy.size(1) != shared.size(1)) {
      throw copy.mismatch("the base model's has shape " + to_string(shared.shape())).with(kWrongBase);
    }
    shared = copy;
  }

  // PEFT ties tokens' rows unless the head has other tokens, and all else only on request.
  auto& rows = adapter.token_rows;
  const bool is_requested = adapter.config.flag("ensure_weight_tying");
  const bool rows_agree =
      of_head.token_rows.empty() || (!of_embedding.token_rows.empty() &&
                                     rows.at(of_head.token_rows).tokens == rows.at(of_embedding.token_rows).tokens);
  const bool trained_agree = of_embedding.trained.empty() ? of_head.trained.empty() : is_requested;
  const bool factors_agree =
      of_embedding.module.empty() ? of_head.module.empty() : is_requested && !adapter.config.flag("use_dora");
  if (rows_agree) rows.erase(of_head.token_rows);
  if (rows_agree && trained_agree && factors_agree) {
    adapter.saved.erase(of_head.trained);
    std::erase_if(adapter.modules, [&](const AdaptedModule& module) { return module.name == of_head.module; });
    head_.clear();
    return;
  }

  if (head_.empty()) head_ = "lm_head.weight";
  target_.tensors.emplace(head_, shared);
  was_untied_ = true;
  if (!of_embedding.token_rows.empty() && rows_agree && of_head.trained.empty()) {
    rows.emplace(head_, rows.at(of_embedding.token_rows));
  }
}

void MergedVocabulary::finish(Notices& notices) {
  if (embedding_.empty()) return;
  const View& embedding = target_.tensors.at(embedding_);
  if (was_untied_ && is_exact_copy(target_.tensors.at(head_), embedding)) {
    target_.tensors.erase(head_);
    head_.clear();
  } else if (was_untied_) {
    for (const char* key : {"tie_word_embeddings", "tie_embedding"}) {
      target_.config = with_text_setting(target_.config, key, "false");
    }
    notices.push_back(
        {"head-untied",
         fmt::format("{} trained the tied embedding and head apart, so the file holds both", folder_.string())});
  }
  const uint64_t tokens = embedding.size(0);
  if (tokens == tokens_before_) return;
  if (!head_.empty() && target_.tensors.at(head_).size(0) != tokens) {
    throw InputError(folder_,
                     "gives the embedding {} tokens, but the head has {}; save the adapter with "
                     "save_embedding_layers=True",
                     tokens, target_.tensors.at(head_).size(0));
  }
  target_.config = with_text_setting(target_.config, "vocab_size", std::to_string(tokens));
}

}  // namespace togguf::families
