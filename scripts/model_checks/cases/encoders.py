from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from tokenizers import processors

from ..case import F16_TOLERANCE, SMALL, Case, Failed, Model, Output, Tensor, rope
from ..runtime import Runtime
from ..saved import Saved, random_tensor
from ..vocabularies import LLAMA3_SPLIT, ByteLevel, WordPiece
from .bert import ENCODER, add_mean_pooling, hidden_states, mean_state
from .gemma4 import GEMMA4, IMAGE, TOWER
from .lfm import LFM, LFM2
from .qwen import QWEN, QWEN3


def framed(vocabulary: ByteLevel, single: str, pair: str | None = None) -> ByteLevel:
    specials = [(token, vocabulary.id(token)) for token in vocabulary.all_specials()]
    return replace(vocabulary, post_processor=processors.TemplateProcessing(single, pair, specials))


ROBERTA = framed(
    ByteLevel(splits_as_gpt2=True, bos="<s>", eos="</s>", pad="<pad>", chat_template=None),
    "<s> $A </s>",
    "<s> $A </s> </s> $B </s>",
)
MODERN = framed(
    ByteLevel(splits_as_gpt2=True, normalizes_nfc=True, pad="[PAD]", specials=["[CLS]", "[SEP]"], chat_template=None),
    "[CLS] $A [SEP]",
    "[CLS] $A [SEP] $B [SEP]",
)
EURO = framed(
    ByteLevel(splits=[LLAMA3_SPLIT], ignore_merges=True, bos="<|begin|>", eos="<|end_of_text|>", chat_template=None),
    "<|begin|> $A <|end_of_text|>",
)

# Positions count from after the padding token, which is late in these vocabularies.
ROBERTA_CONFIG = ENCODER | {"max_position_embeddings": 1100, "type_vocab_size": 1}
DISTILLED = {"dim": 64, "hidden_dim": 96, "n_layers": 3, "n_heads": 4, "max_position_embeddings": 256}
MODERN_CONFIG = {key: value for key, value in ENCODER.items() if key != "layer_norm_eps"} | {
    "num_hidden_layers": 5,
    "norm_eps": 1e-3,
    "local_attention": 10,
    "layer_types": ["full_attention", "sliding_attention"] * 2 + ["full_attention"],
    "rope_parameters": {"full_attention": rope(), "sliding_attention": rope(90.0)},
    "cls_token_id": MODERN.id("[CLS]"),
    "sep_token_id": MODERN.id("[SEP]"),
}
EMBEDDING_GEMMA2 = SMALL | {
    "num_hidden_layers": 4,
    "sliding_window_pattern": 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 5,
    "hidden_size_per_layer_input": 16,
    "embedding_dim": 80,
    "rope_parameters": {"full_attention": rope(), "sliding_attention": rope(90.0)},
}
LABELS = {"id2label": {index: f"label {index}" for index in range(12)}}
QUERY, DOCUMENT = "Who wrote it?", "Nobody knows."
QWEN_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    "<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n"
    f"<Query>: {QUERY}\n<Document>: {DOCUMENT}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


@dataclass(frozen=True, kw_only=True)
class Answering(ByteLevel):
    """With "yes" and "no" as ordinary tokens, in the places of the last two that training made."""

    def write_model(self, folder: Path) -> None:
        super().write_model(folder)
        saved = Saved(folder)
        rules = saved.read_json("tokenizer.json")
        model = rules["model"]
        for word in ("yes", "no"):
            if word not in model["vocab"]:
                model["vocab"][word] = model["vocab"].pop("".join(model["merges"].pop()))
        saved.write_json("tokenizer.json", rules)


def as_published_modern_bert(saved: Saved) -> None:
    saved.unset("layer_types", "rope_parameters")
    saved.config |= {"global_attn_every_n_layers": 2, "global_rope_theta": 700.0, "local_rope_theta": 90.0}


def name_as_reranker(saved: Saved) -> None:
    (saved.folder / "README.md").write_text("---\nlicense: apache-2.0\n---\n# Qwen3-Reranker-0.6B\n")


def tokenizer_beside(model: Model) -> Any:
    return transformers.AutoTokenizer.from_pretrained(model.checkpoint)


def remember_folder(model: Model) -> None:
    save = model.save_pretrained

    def save_and_remember(folder: Path) -> None:
        model.checkpoint = folder
        save(folder)

    model.save_pretrained = save_and_remember


def score_as_server(*texts: str, gguf: Path, ids: list[int]) -> Any:
    """The scores of `ids`, once the rerank route is seen to make of a pair what transformers makes of `texts`."""
    runtime, tokenizer = Runtime(gguf), transformers.AutoTokenizer.from_pretrained(gguf.parent / "checkpoint")
    if runtime.rerank_ids(QUERY, DOCUMENT) != tokenizer(*texts)["input_ids"]:
        raise Failed("the rerank route would score other tokens than transformers")
    return runtime.evaluate(ids, Output.POOLED)


def ranker(*texts: str, **fields: Any) -> Case:
    return Case(
        output=Output.POOLED,
        run=lambda gguf, ids: score_as_server(*texts, gguf=gguf, ids=ids),
        tolerance=F16_TOLERANCE,
        **fields,
    )


def class_scores(model: Model, ids: Tensor) -> Tensor:
    return model(input_ids=ids).logits


def answer_odds(model: Model, ids: Tensor) -> Tensor:
    answers = tokenizer_beside(model).convert_tokens_to_ids(["yes", "no"])
    return model(input_ids=ids).logits[:, -1, answers].softmax(-1)


def score_odds(model: Model, ids: Tensor) -> Tensor:
    chance = class_scores(model, ids).sigmoid()
    return chance * chance.new_tensor([1, -1]) + chance.new_tensor([0, 1])


def soften_queries(model: Model) -> None:
    """Gemma 4's scores are not scaled, and attention that sharp magnifies the rounding of ggml's GELU."""
    for name, weight in model.language_model.state_dict().items():
        if name.endswith("q_norm.weight"):
            weight *= 0.25


def add_projection(model: Model) -> None:
    model.token_projection = random_tensor(24, 64)
    save = model.save_pretrained

    def save_with_projection(folder: Path) -> None:
        save(folder)
        (folder / "1_Dense").mkdir()
        dense = Saved(folder / "1_Dense")
        identity = "torch.nn.modules.linear.Identity"
        dense.config = {"in_features": 64, "out_features": 24, "bias": False, "activation_function": identity}
        dense.tensors = {"linear.weight": model.token_projection}
        dense.write()
        modules = [("", "sentence_transformers.models.Transformer"), ("1_Dense", "pylate.models.Dense.Dense")]
        Saved(folder).write_json("modules.json", [{"path": path, "type": kind} for path, kind in modules])

    model.save_pretrained = save_with_projection


encoder = partial(Case, output=Output.TOKEN_EMBEDDINGS, forward=hidden_states, tolerance=F16_TOLERANCE)
cross_encoder = partial(ranker, QUERY, DOCUMENT, forward=class_scores)
ANSWERING = Answering(**vars(QWEN))

CASES = [
    *(
        encoder(name=name, model="BertModel", vocabulary=WordPiece(settings=settings), config=ENCODER)
        for name, settings in [
            ("bert-cased", {"do_lower_case": False}),
            ("bert-accents", {"strip_accents": False}),
        ]
    ),
    cross_encoder(name="bert-ranker", model="BertForSequenceClassification", vocabulary=WordPiece(), config=ENCODER),
    encoder(
        name="roberta",
        model="RobertaModel",
        aliases=["XLMRobertaModel", "CamembertModel"],
        vocabulary=ROBERTA,
        config=ROBERTA_CONFIG,
    ),
    encoder(
        name="xlm-roberta-masked",
        model="XLMRobertaForMaskedLM",
        aliases=["RobertaForMaskedLM", "CamembertForMaskedLM"],
        vocabulary=ROBERTA,
        config=ROBERTA_CONFIG,
    ),
    cross_encoder(
        name="camembert-ranker",
        model="CamembertForSequenceClassification",
        aliases=["RobertaForSequenceClassification", "XLMRobertaForSequenceClassification"],
        vocabulary=ROBERTA,
        config=ROBERTA_CONFIG | LABELS,
    ),
    encoder(name="distilbert", model="DistilBertModel", vocabulary=WordPiece(), config=DISTILLED),
    encoder(name="distilbert-masked", model="DistilBertForMaskedLM", vocabulary=WordPiece(), config=DISTILLED),
    encoder(
        name="modern-bert",
        model="ModernBertModel",
        vocabulary=MODERN,
        config=MODERN_CONFIG | {"hidden_activation": "silu"},
    ),
    encoder(
        name="modern-bert-masked",
        model="ModernBertForMaskedLM",
        vocabulary=MODERN,
        config=MODERN_CONFIG,
        edit=as_published_modern_bert,
    ),
    *(
        cross_encoder(
            name=f"modern-bert-{pooling}-ranker",
            model="ModernBertForSequenceClassification",
            vocabulary=MODERN,
            config=MODERN_CONFIG | LABELS | {"classifier_pooling": pooling, "classifier_activation": activation},
        )
        for pooling, activation in [("cls", "gelu"), ("mean", "silu")]
    ),
    *(
        encoder(name=name, model=model, vocabulary=EURO, config=SMALL | {"rope_parameters": rope(), "mask_token_id": 0})
        for name, model in [("eurobert", "EuroBertModel"), ("eurobert-masked", "EuroBertForMaskedLM")]
    ),
    encoder(
        name="embedding-gemma2",
        model="EmbeddingGemma2Model",
        vocabulary=GEMMA4,
        config={"text_config": EMBEDDING_GEMMA2, "vision_config": TOWER},
        prepare=soften_queries,
        forward=None,
        vision=IMAGE,
    ),
    encoder(
        name="lfm2-embedding",
        model="Lfm2Model",
        vocabulary=LFM,
        config=LFM2,
        edit=add_mean_pooling,
        output=Output.POOLED,
        forward=mean_state,
    ),
    encoder(
        name="lfm2-colbert",
        model="Lfm2Model",
        vocabulary=LFM,
        config=LFM2,
        prepare=add_projection,
        forward=lambda model, ids: hidden_states(model, ids) @ model.token_projection.T,
    ),
    ranker(
        QWEN_PROMPT,
        name="qwen3-reranker",
        model="Qwen3ForCausalLM",
        vocabulary=ANSWERING,
        config=QWEN3,
        prepare=remember_folder,
        edit=name_as_reranker,
        forward=answer_odds,
    ),
    ranker(
        QWEN_PROMPT,
        name="qwen3-classifier",
        model="Qwen3ForSequenceClassification",
        vocabulary=QWEN,
        config=QWEN3 | {"num_labels": 1},
        edit=name_as_reranker,
        forward=score_odds,
    ),
]
