"""PEFT's side of a merge: a random adapter, saved as a trainer saves it, and the model that it gives."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from .case import Merge, Model


def every_target(model: Model) -> dict[str, list[str]]:
    head = model.get_output_embeddings()
    modules = [name for name, module in model.named_modules() if type(module) is torch.nn.Linear and module is not head]
    # PEFT refuses some of Mamba's, whose weights a fused kernel reads.
    modules = [name for name in modules if not name.endswith(("mamba.out_proj", "mixer.out_proj"))]
    stacks = [name for name, tensor in model.named_parameters() if tensor.dim() == 3 and ".experts." in name]
    return {"target_modules": modules or ["c_attn", "c_proj", "c_fc"], "target_parameters": stacks}


def train(adapted: Model) -> None:
    """Moves all that training would, by about a third of the base's size."""
    for _, tensor in sorted(adapted.named_parameters()):
        if tensor.requires_grad:
            tensor += 0.3 * torch.randn(tensor.shape) * (tensor.shape[-1] ** -0.5 if tensor.dim() > 1 else 1)


def train_and_merge(model: Model, tokenizer: Any, merge: Merge, folder: Path) -> Model:
    import peft  # here, since it takes a second that few cases need

    if merge.added_tokens:
        tokenizer.add_tokens(list(merge.added_tokens))
        tokenizer.save_pretrained(folder)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    targets = {} if "target_modules" in merge.options else every_target(model)
    adapted = peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "lora_alpha": 6, **targets, **merge.options}))
    train(adapted)
    # PEFT would look the base up to see that it was resized.
    adapted.save_pretrained(folder, save_embedding_layers=True if merge.added_tokens else "auto")
    if merge.edit:
        weights, config = folder / "adapter_model.safetensors", folder / "adapter_config.json"
        tensors, settings = load_file(weights), json.loads(config.read_text())
        merge.edit(tensors, settings)
        save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, weights)
        config.write_text(json.dumps(settings))
    for module in adapted.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.scale_layer(merge.scale)
    return (adapted if merge.as_trained else adapted.merge_and_unload()).eval()
