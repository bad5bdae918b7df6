"""A published model, downloaded (3 GB) and held against transformers. It runs only when it is named."""

import subprocess
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download

from .case import Failed
from .runtime import Runtime
from .vocabularies import TEXT

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
PROSE = Path(__file__).with_name("prose.txt")  # model-written
POSITIONS = 1000
LEAST_AGREEMENT = 0.98


def check_published_granite(togguf: Path, folder: Path) -> str:
    checkpoint = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    subprocess.run([togguf, "convert", checkpoint, "-o", folder / "model.gguf", "--type", "bf16"], check=True)
    runtime, tokenizer = Runtime(folder / "model.gguf"), transformers.AutoTokenizer.from_pretrained(checkpoint)
    text = PROSE.read_text() + TEXT
    ids = tokenizer(text)["input_ids"]
    if runtime.tokenize(text) != ids:
        raise Failed("the token ids differ from transformers'")

    found = runtime.evaluate(ids[:POSITIONS]).argmax(-1)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    expected = model(input_ids=torch.tensor([ids[:POSITIONS]])).logits[0].argmax(-1).numpy()
    agreement = float(np.mean(found == expected))
    result = (
        f"{len(ids)} token ids equal; as BF16, transformers' top token at {agreement:.1%} of {len(found)} positions"
    )
    if agreement < LEAST_AGREEMENT:
        raise Failed(result)
    return result
