"""A next-token-prediction layer that is stored after the model's own, as DeepSeek V3 stores it.

The model's last layer becomes one. Both sides then give the logits of the other layers, and after them the logits that
it drafts from the same tokens and a random hidden state.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from .case import Case, Model, Tensor
from .prediction import model_states, run_prediction
from .reference import randomize
from .runtime import Runtime
from .saved import Saved


def add_inputs(model: Model) -> None:
    width, epsilon = model.config.hidden_size, model.config.rms_norm_eps
    parts = torch.nn.ModuleDict(
        {
            "enorm": torch.nn.RMSNorm(width, epsilon),
            "hnorm": torch.nn.RMSNorm(width, epsilon),
            "eh_proj": torch.nn.Linear(2 * width, width, bias=False),
            "shared_head": torch.nn.ModuleDict({"norm": torch.nn.RMSNorm(width, epsilon)}),
        }
    )
    randomize(parts.state_dict())
    for name, part in parts.items():
        model.model.layers[-1].add_module(name, part)


def declare(saved: Saved) -> None:
    count = saved.config["num_hidden_layers"] - 1
    for key in [key for key in saved.config if key.endswith("_types")]:
        saved.config[key] = saved.config[key][:count]
    saved.config |= {"num_hidden_layers": count, "num_nextn_predict_layers": 1}


def expected_logits(model: Model, ids: Tensor) -> Tensor:
    decoder = model.model
    layers, norm, last = decoder.layers, decoder.norm, decoder.layers[-1]
    decoder.layers = layers[:-1]
    own = model(input_ids=ids, use_cache=False).logits
    state = torch.from_numpy(model_states(ids.shape[1], model.config.hidden_size))[None]
    joined = last.eh_proj(torch.cat([last.enorm(decoder.embed_tokens(ids)), last.hnorm(state)], dim=-1))
    decoder.layers, decoder.norm = layers[-1:], last.shared_head.norm
    drafted = model(inputs_embeds=joined, use_cache=False).logits
    decoder.layers, decoder.norm = layers, norm
    return torch.cat([own, drafted], dim=1)


def found_logits(gguf: Path, ids: list[int]) -> np.ndarray:
    return np.concatenate([Runtime(gguf).evaluate(ids), run_prediction(gguf, ids)])


def with_prediction_layer(case: Case) -> Case:
    def prepare(model: Model) -> None:
        if case.prepare:
            case.prepare(model)
        add_inputs(model)

    def edit(saved: Saved) -> None:
        declare(saved)
        if case.edit:
            case.edit(saved)

    return replace(case, prepare=prepare, edit=edit, forward=expected_logits, run=found_logits)
