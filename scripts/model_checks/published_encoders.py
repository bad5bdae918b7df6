"""Published encoders, a reranker and a T5, downloaded (3 GB) and held against transformers. Run only when named."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download

from .case import Failed, Output
from .check import worst_error
from .runtime import Runtime

TEXTS = {
    "English": "The quick brown fox can't jump over 1,234 lazy Dogs (really)!",
    "French": "Où est l'École élémentaire ? Ça dépend, naïve Zoë.",
    "Vietnamese": "Hôm nay trời đẹp, chúng tôi đi dạo ở Hà Nội.",
    "Russian": "Быстрая рыжая лиса прыгает через ленивую собаку, ёж идёт домой.",
    "Greek": "Η γρήγορη καφέ αλεπού πηδά πάνω από τον σκύλο.",
    "Arabic": "الثعلب البني السريع يقفز فوق الكلب الكسول.",
    "Chinese": "敏捷的棕色狐狸跳过了那只懒狗。",
    "Japanese": "素早い茶色のキツネがのろまな犬を飛び越えた。",
    "Thai": "วันนี้อากาศดีมาก",
    "Korean": "빠른 갈색 여우가 게으른 개를 뛰어넘는다.",
    "Hindi": "तेज़ भूरी लोमड़ी आलसी कुत्ते के ऊपर कूदती है।",
}
# llama.cpp strips accents by keeping a character's first part, which loses Hangul's vowels, and it takes the vowel
# signs of Indian scripts for accents.
UNCASED_DIFFERS = {"Korean", "Hindi"}
QUERY = "What does the quick fox do?"
# Real weights meet ggml's F16 table of GELU in up to twelve layers.
TOLERANCE = 1e-2

# (llama.cpp, transformers' model, ids) -> both sides' rows
Outputs = Callable[[Runtime, Any, list[int]], tuple[np.ndarray, np.ndarray]]


def states(runtime: Runtime, model: Any, ids: list[int]) -> tuple[np.ndarray, np.ndarray]:
    expected = model.base_model(input_ids=torch.tensor([ids])).last_hidden_state[0]
    return runtime.evaluate(ids, Output.TOKEN_EMBEDDINGS), expected.numpy()


def scores(runtime: Runtime, model: Any, ids: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """With one token type throughout, which is all that llama.cpp has."""
    return runtime.evaluate(ids, Output.POOLED), model(input_ids=torch.tensor([ids])).logits.numpy()


def replies(runtime: Runtime, model: Any, ids: list[int]) -> tuple[np.ndarray, np.ndarray]:
    reply = torch.tensor([[model.config.decoder_start_token_id, *ids]])
    expected = model(input_ids=torch.tensor([ids]), decoder_input_ids=reply).logits[0]
    return runtime.reply_logits(ids, ids), expected.numpy()


def check_published(name: str, outputs: Outputs, differing: set[str], togguf: Path, folder: Path) -> str:
    files = ["*.json", "vocab.txt", "merges.txt", "*.model", "model.safetensors"]
    checkpoint = Path(snapshot_download(name, allow_patterns=files, ignore_patterns=["*/*"]))
    subprocess.run([togguf, "convert", checkpoint, "-o", folder / "model.gguf", "--type", "f32"], check=True)
    runtime, tokenizer = Runtime(folder / "model.gguf"), transformers.AutoTokenizer.from_pretrained(checkpoint)
    model_class = getattr(transformers, transformers.AutoConfig.from_pretrained(checkpoint).architectures[0])
    model = model_class.from_pretrained(checkpoint, dtype=torch.float32)

    unequal, worst = set(), 0.0
    for language, text in TEXTS.items():
        if outputs is scores:
            found, ids = runtime.rerank_ids(QUERY, text), tokenizer(QUERY, text)["input_ids"]
        else:
            found, ids = runtime.tokenize(text), tokenizer(text)["input_ids"]
        if found != ids:
            unequal.add(language)
            print(language, *map(tokenizer.convert_ids_to_tokens, (found, ids)), sep="\n")
        worst = max(worst, worst_error(*outputs(runtime, model, ids)))
    result = f"token ids equal in {len(TEXTS) - len(unequal)} of {len(TEXTS)} languages"
    result += f"{''.join(f', not {each}' for each in sorted(unequal))}; outputs {worst:.0e}"
    if unequal != differing or not worst <= TOLERANCE:
        raise Failed(result)
    return result


MODELS: list[tuple[str, Outputs, set[str]]] = [
    ("cross-encoder/ms-marco-MiniLM-L6-v2", scores, UNCASED_DIFFERS),
    ("distilbert/distilbert-base-uncased", states, UNCASED_DIFFERS),
    ("google-bert/bert-base-cased", states, set()),
    ("FacebookAI/roberta-base", states, set()),
    ("FacebookAI/xlm-roberta-base", states, set()),
    ("google/flan-t5-small", replies, set()),
]
PUBLISHED_ENCODERS = {f"published-{row[0].split('/')[1]}": partial(check_published, *row) for row in MODELS}
