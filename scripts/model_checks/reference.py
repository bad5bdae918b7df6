"""transformers' side: builds a case's model and says what it gives."""

import copy
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from .case import Case, Model, Output, Tensor, Vision
from .vocabularies import VOCABULARY_SIZE


def randomize(tensors: Mapping[str, Tensor]) -> None:
    """transformers starts norms at 1, biases at 0 and matrices too small to matter, all of which would hide a fault."""
    for _, tensor in sorted(tensors.items()):
        if not tensor.is_floating_point():
            continue
        if tensor.dim() < 2:
            tensor += 0.3 * torch.randn(tensor.shape)
        else:
            # Three dimensions are a stack of experts or a convolution in time; more are a convolution over an image.
            inputs = tensor.shape[-1] if tensor.dim() <= 3 else tensor[0].numel()
            tensor.copy_(torch.randn(tensor.shape) * inputs**-0.5)


def build_model(case: Case, class_name: str) -> Model:
    model_class = getattr(transformers, class_name)
    vocabulary = case.vocabulary
    roles = {"bos_token_id": vocabulary.bos, "eos_token_id": vocabulary.eos, "pad_token_id": vocabulary.pad}
    filled = {"vocab_size": VOCABULARY_SIZE} | {key: token and vocabulary.id(token) for key, token in roles.items()}
    options = copy.deepcopy(dict(case.config))
    if "text_config" in options:
        options["text_config"] = filled | options["text_config"]
    else:
        options = filled | options
    # Only the plain implementations apply soft caps and sinks in every model.
    model = model_class._from_config(
        model_class.config_class(**options), attn_implementation="eager", experts_implementation="eager"
    )
    randomize(model.state_dict())
    if case.prepare:
        case.prepare(model)
    return model.eval()


def add_adapter(model: Model, options: Mapping[str, Any], folder: Path) -> Model:
    import peft  # here, since it takes a second that few cases need

    adapted = peft.get_peft_model(model, peft.LoraConfig(**options))
    randomize({name: tensor for name, tensor in adapted.state_dict().items() if "lora_" in name})
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted.eval()


def expected_rows(case: Case, model: Model, ids: list[int]) -> np.ndarray:
    batch = torch.tensor([ids])
    if case.forward:
        rows = case.forward(model, batch)
    else:
        result = model(input_ids=batch)
        rows = result.logits if case.output == Output.LOGITS else result.last_hidden_state
    return rows.reshape(-1, rows.shape[-1]).numpy()


def random_image(vision: Vision) -> np.ndarray:
    if vision.color:
        return np.full((vision.height, vision.width, 3), vision.color, dtype=np.uint8)
    return np.random.default_rng(0).integers(0, 256, (vision.height, vision.width, 3), dtype=np.uint8)


def image_features(model: Model, inputs: Mapping[str, Tensor]) -> Tensor:
    """The embeddings of the image's tokens, each followed by what it adds to deeper layers."""
    owner = model.model if hasattr(getattr(model, "model", None), "get_image_features") else model
    accepted = inspect.signature(owner.get_image_features).parameters
    result = owner.get_image_features(**{key: value for key, value in inputs.items() if key in accepted})
    parts = [result.pooler_output, *(getattr(result, "deepstack_features", None) or [])]
    joined = [part if torch.is_tensor(part) else torch.cat(list(part)) for part in parts]
    return torch.cat([part.reshape(-1, part.shape[-1]) for part in joined], dim=-1)


def image_processor(vision: Vision) -> Any:
    return getattr(transformers, vision.processor)(**vision.options) if vision.processor else None


def as_f32(value: Any) -> Any:
    return value.float() if torch.is_tensor(value) and value.is_floating_point() else value


def expected_image_rows(vision: Vision, model: Model) -> np.ndarray:
    inputs = image_processor(vision)(images=[Image.fromarray(random_image(vision))], return_tensors="pt")
    # Some processors give BF16.
    inputs = {key: as_f32(value) for key, value in inputs.items()}
    rows = (vision.embed or image_features)(model, inputs)
    return rows.reshape(-1, rows.shape[-1]).numpy()
