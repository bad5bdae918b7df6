"""The small published chat model of the tests with the real Ollama and llama.cpp."""

from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def download() -> Path:
    """Into the Hugging Face cache, file by file, since a mirror may serve no listing."""
    from huggingface_hub import hf_hub_download

    paths = [Path(hf_hub_download(MODEL, name)) for name in FILES]
    return paths[0].parent
