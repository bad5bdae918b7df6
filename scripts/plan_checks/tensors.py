"""The tensors that transformers would save for a config, found on the meta device."""

import copy
from typing import Any, NamedTuple

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

DTYPES = {torch.bfloat16: "BF16", torch.float32: "F32", torch.int64: "I64", torch.int32: "I32"}


class Stored(NamedTuple):
    dtype: str  # as safetensors names it
    shape: tuple[int, ...]


Tensors = dict[str, Stored]


def own_class_name(name: str) -> str | None:
    """transformers' spelling of a published name, which may have more underscores."""
    return next((own for own in dir(transformers) if own.replace("_", "") == name.replace("_", "")), None)


def saved_tensors(config: dict[str, Any]) -> Tensors:
    model_class = getattr(transformers, str(own_class_name(config["architectures"][0])))
    options = copy.deepcopy(config)
    for part in (options, options.get("text_config", {})):
        part.pop("quantization_config", None)
    del options["model_type"]
    with torch.device("meta"):
        model = model_class._from_config(model_class.config_class(**options), dtype=torch.bfloat16)
    left_out = {*model._keys_to_ignore_on_save, *model.all_tied_weights_keys}
    state = {name: tensor for name, tensor in model.state_dict().items() if name not in left_out}
    saved = revert_weight_conversion(model, state)
    return {name: Stored(DTYPES[tensor.dtype], tuple(tensor.shape)) for name, tensor in saved.items()}
