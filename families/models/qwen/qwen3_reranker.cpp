#include "families/models/qwen/qwen3_reranker.h"

#include <algorithm>

#include "base/text.h"
#include "families/blocks/classifier.h"
#include "families/blocks/sentence_modules.h"
#include "families/tokenizer/tokenizer_json.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// The prompt of Qwen3-Reranker's model card, with its default instruction.
constexpr std::string_view kQwen3RerankQuestion =
    "Judge whether the Document meets the requirements based on the Query and the Instruct provided.";
constexpr std::string_view kQwen3RerankRest =
    " Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n"
    "<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n"
    "<Query>: {query}\n<Document>: {document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

bool qwen3_file_mentions(const Path& path, std::string_view words) {
  constexpr uint64_t kFirstBytes = 64 << 10;
  if (!io::is_file(path)) return false;
  const io::File file = io::File::open_to_read(path);
  return ("\n" + file.read_at(0, std::min(file.size(), kFirstBytes))).find(words) != std::string::npos;
}

bool has_qwen3_rerank_prompt(const Checkpoint& source) {
  Path folder = std::filesystem::absolute(source.folder() / "").lexically_normal().parent_path();
  if (folder.parent_path().filename() == "snapshots") folder = folder.parent_path().parent_path();
  const std::string names = folder.filename().string() + " " + source.config().get<std::string>("_name_or_path", "");
  return lower_case(names).find("qwen3-reranker") != std::string::npos ||
         qwen3_file_mentions(source.folder() / "README.md", "\n# Qwen3-Reranker") ||
         qwen3_file_mentions(source.folder() / "chat_template.jinja", kQwen3RerankQuestion);
}

// The rows of the language model's head for "yes" and "no".
View qwen3_answer_rows(const DecoderBuilder& decoder) {
  const Checkpoint& source = decoder.whole_checkpoint();
  const Shape shape = {decoder.sizes.vocabulary, decoder.sizes.hidden};
  const bool tied = decoder.config().flag("tie_word_embeddings") && !source.has("lm_head.weight");
  const View head = tied ? decoder.take("embed_tokens.weight", shape) : source.take("lm_head.weight", shape);
  const Path file = source.folder() / "tokenizer.json";
  const Vocabulary vocabulary = parse_tokenizer_json(io::read_file(file, io::kMaxJsonBytes), file).vocabulary;
  const auto row_of = [&](std::string_view answer) {
    const std::optional<uint32_t> id = vocabulary.find(answer);
    if (!id || *id >= shape[0]) throw InputError(file, "has no token \"{}\", by which Qwen3-Reranker scores", answer);
    return head.slice(0, *id, 1);
  };
  source.notice("converted-as-reranker",
                "this is Qwen3-Reranker by its name, model card or chat template, so the file scores documents and "
                "writes no text");
  return View::concat({row_of("yes"), row_of("no")});
}

}  // namespace

bool is_qwen3_ranker(const Checkpoint& source) {
  return classifies_sequences(source) || (!pools_sentences(source) && has_qwen3_rerank_prompt(source));
}

void add_qwen3_ranking(const DecoderBuilder& decoder) {
  const Checkpoint& source = decoder.whole_checkpoint();
  const uint64_t hidden = decoder.sizes.hidden;
  const bool classifies = classifies_sequences(source);
  std::vector<std::string> labels = classifies ? class_labels(source) : std::vector<std::string>{"yes", "no"};
  View scores = classifies ? source.take("score.weight", {labels.size(), hidden}) : qwen3_answer_rows(decoder);
  if (labels.size() == 1) {
    // llama.cpp takes the softmax of the scores. Against a score of zero, that is the sigmoid.
    scores = View::concat({scores, View::filled({1, hidden}, 0)});
    labels.push_back("not " + labels[0]);
  }
  add_embeddings(decoder, {.head = Head::none});
  decoder.add("cls.output.weight", scores);
  declare_ranking(decoder, labels);

  if (!has_qwen3_rerank_prompt(source)) {
    return source.notice("no-rerank-template",
                         "nothing says how this classifier is prompted, so llama-server will join query and document "
                         "bare; set tokenizer.chat_template.rerank to a text with {query} and {document}");
  }
  decoder.model().metadata.set("tokenizer.chat_template.rerank",
                               fmt::format("<|im_start|>system\n{}{}", kQwen3RerankQuestion, kQwen3RerankRest));
  decoder.model().metadata.set("tokenizer.chat_templates", std::vector<std::string>{"rerank"});
}

}  // namespace togguf::families
