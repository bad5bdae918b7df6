"""Tiny tokenizers of the real kinds, trained on the spot. A lineage's file names its own rules and special tokens."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sentencepiece
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

# The rows of every embedding. The tokens leave a few unused, as in published models.
VOCABULARY_SIZE = 1024
TRAINED_SIZE = 960

TEXT = (Path(__file__).parent.parent / "mixed-text.txt").read_text()
PARAGRAPHS = TEXT.split("\n\n")
CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}\n{% endfor %}assistant:"

# The expressions of published tokenizer.json files.
GPT2_SPLIT = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_SPLIT = LLAMA3_SPLIT.replace(r"\p{N}{1,3}", r"\p{N}")
O200K_SPLIT = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_SPLIT = O200K_SPLIT.replace("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "").replace(r"\p{N}{1,3}", r"\p{N}")
DEEPSEEK3_SPLITS = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
)


@dataclass(frozen=True, kw_only=True)
class Vocabulary(ABC):
    tokenizer_class: str = "TokenizersBackend"
    bos: str | None = None
    eos: str | None = None
    pad: str | None = None
    specials: Sequence[str] = ()  # besides those three
    adds_bos: bool = False
    chat_template: str | None = CHAT_TEMPLATE
    settings: Mapping[str, Any] = field(default_factory=dict)  # more of tokenizer_config.json

    @abstractmethod
    def id(self, special: str) -> int:
        """Known before training, so that a config can name it."""

    @abstractmethod
    def write_model(self, folder: Path) -> None: ...

    def all_specials(self) -> list[str]:
        return list(dict.fromkeys(token for token in (self.pad, self.bos, self.eos, *self.specials) if token))

    def texts(self) -> list[str]:
        """What both sides must give the same ids for."""
        marked = "".join(f"{token}It's 1234" for token in self.all_specials())
        return [TEXT, *PARAGRAPHS, "x  \r\n\r\n\ty = 1//2\n", "Unseen: ǂ 한국어 हिन्दी ไทย ٣٤٥", marked]

    def save(self, folder: Path) -> Any:
        """Writes the files as transformers saves them, and returns its tokenizer."""
        self.write_model(folder)
        roles = {"bos_token": self.bos, "eos_token": self.eos, "pad_token": self.pad}
        settings = {"tokenizer_class": self.tokenizer_class, **roles, **self.settings}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        tokenizer = getattr(transformers, self.tokenizer_class).from_pretrained(folder)
        tokenizer.add_tokens([AddedToken(token, special=True, normalized=False) for token in self.all_specials()])
        tokenizer.chat_template = self.chat_template
        if self.adds_bos:
            tokenizer.add_bos_token = True
        tokenizer.save_pretrained(folder)
        return type(tokenizer).from_pretrained(folder)


@dataclass(frozen=True, kw_only=True)
class ByteLevel(Vocabulary):
    """Byte-level BPE. Its merges cross every boundary, so that other rules for splitting give other ids."""

    # Expressions whose matches are isolated in turn, or pre-tokenizers from the tokenizers package.
    splits: Sequence[Any] = ()
    splits_as_gpt2: bool = False  # ByteLevel's own expression, after those
    later_splits: Sequence[Any] = ()  # pre-tokenizers after ByteLevel
    normalizes_nfc: bool = False
    ignore_merges: bool = False
    added: Sequence[str] = ()  # whole tokens that are not special, such as <think>
    # Where the class builds the rest: RoBERTa's, for one, which puts tokens around the text.
    post_processor: Any = None

    def id(self, special: str) -> int:
        return TRAINED_SIZE + [*self.all_specials(), *self.added].index(special)

    def texts(self) -> list[str]:
        return [*super().texts(), " and".join(["Added", *self.added])]

    def write_model(self, folder: Path) -> None:
        tokenizer = Tokenizer(models.BPE(ignore_merges=self.ignore_merges))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=TRAINED_SIZE, initial_alphabet=alphabet, max_token_length=6, show_progress=False
        )
        tokenizer.train_from_iterator([TEXT, *TEXT.split(), TEXT.upper()], trainer)
        assert tokenizer.get_vocab_size() == TRAINED_SIZE

        steps = [pre_tokenizers.Split(Regex(s), "isolated") if isinstance(s, str) else s for s in self.splits]
        last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=self.splits_as_gpt2)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last, *self.later_splits]) if steps else last
        tokenizer.normalizer = normalizers.NFC() if self.normalizes_nfc else None
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.post_processor = self.post_processor or processors.ByteLevel(trim_offsets=False)
        tokenizer.add_special_tokens(self.all_specials())
        tokenizer.add_tokens([AddedToken(token, normalized=False) for token in self.added])
        tokenizer.save(str(folder / "tokenizer.json"))


@dataclass(frozen=True, kw_only=True)
class SentencePiece(Vocabulary):
    """A tokenizer.model from SentencePiece's trainer, and the tokenizer.json that transformers makes of it."""

    unknown: str = "<unk>"
    adds_space_prefix: bool = True
    keeps_model_file: bool = True
    model_file: str = "tokenizer.model"
    training: Mapping[str, Any] = field(default_factory=dict)  # more of the trainer's options

    def id(self, special: str) -> int:
        return [self.unknown, *self.all_specials()].index(special)

    def texts(self) -> list[str]:
        if not self.adds_space_prefix:
            return super().texts()
        # SentencePiece and llama.cpp put a space before every stretch of text. transformers puts one only at the very
        # start, and not where there is one already.
        return [text.lstrip(" ") for text in super().texts()[:-1]] + ["Marked" + "".join(self.all_specials())]

    def write_model(self, folder: Path) -> None:
        ids = {f"{role}_id": self.id(token) if token else -1 for role, token in self.roles().items()}
        pieces = {f"{role}_piece": token for role, token in self.roles().items() if token}
        options = {
            "model_type": "bpe",
            "vocab_size": VOCABULARY_SIZE - 16,
            "byte_fallback": True,
            "character_coverage": 1.0,
            "split_digits": True,
            "allow_whitespace_only_pieces": True,
            "normalization_rule_name": "identity",
            "remove_extra_whitespaces": False,
            "add_dummy_prefix": self.adds_space_prefix,
            "control_symbols": [token for token in self.all_specials() if token not in pieces.values()],
            **ids,
            **pieces,
            **self.training,
        }
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXT.splitlines()), model_writer=model, num_threads=1, minloglevel=2, **options
        )
        (folder / self.model_file).write_bytes(model.getvalue())

    def roles(self) -> dict[str, str | None]:
        pad = None if self.pad == self.eos else self.pad
        return {"unk": self.unknown, "bos": self.bos, "eos": self.eos, "pad": pad}

    def save(self, folder: Path) -> Any:
        tokenizer = super().save(folder)
        if not self.keeps_model_file:
            (folder / self.model_file).unlink()
        return tokenizer


@dataclass(frozen=True, kw_only=True)
class WordPiece(Vocabulary):
    """BERT's tokenizer, which is uncased unless the settings say otherwise."""

    tokenizer_class: str = "BertTokenizer"
    pad: str | None = "[PAD]"
    specials: Sequence[str] = ("[UNK]", "[CLS]", "[SEP]", "[MASK]")
    chat_template: str | None = None

    def id(self, special: str) -> int:
        return self.all_specials().index(special)

    def write_model(self, folder: Path) -> None:
        # The trainer's choice among equally frequent pairs differs from run to run, so the pieces are cut by rule.
        lowers, strips = self.settings.get("do_lower_case", True), self.settings.get("strip_accents")
        text = normalizers.BertNormalizer(lowercase=lowers, strip_accents=strips).normalize_str(TEXT)
        words = [word for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text)]
        pieces = [piece for word in words for piece in (word[0], word[:3], *(f"##{letter}" for letter in word[1:]))]
        pieces += [f"##{word[3:]}" for word in words if len(word) > 4]
        tokens = list(dict.fromkeys([*self.all_specials(), *pieces]))[:VOCABULARY_SIZE]
        tokens += [f"[unused{index}]" for index in range(VOCABULARY_SIZE - len(tokens))]
        (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
