"""Compares a next-token-prediction layer, in place of the model's own logits."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy as np
import torch
from transformers.modeling_layers import MtpModel

from .case import Case, Model, Tensor
from .runtime import Runtime, copy_of, require
from .saved import Saved


def model_states(count: int, width: int) -> np.ndarray:
    """They stand for what the model's last layer gave at each token."""
    return np.random.default_rng(0).standard_normal((count, width), dtype=np.float32)


def predict(runtime: Runtime, context: Any, ids: list[int], states: np.ndarray, start: int = 0) -> np.ndarray:
    batch = llama.llama_batch_ext_init(context)
    for index, (token, state) in enumerate(zip(ids, states, strict=True)):
        row = llama.llama_embd(state.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, len(state))
        llama.llama_batch_ext_add_token(batch, 0, token)
        require(llama.llama_batch_ext_set_embd_state(batch, index, row), "take the model's state")
        llama.llama_batch_ext_set_pos(batch, index, (llama.llama_pos * 4)(*[start + index] * 4))
        llama.llama_batch_ext_set_output_logits(batch, index, True)
    require(llama.llama_process(context, llama.LLAMA_PROCESS_TYPE_DECODE, batch) == 0, "run the prediction layer")
    width = llama.llama_vocab_n_tokens(runtime.vocabulary)
    return np.stack([copy_of(llama.llama_get_logits_ith(context, index), width) for index in range(len(ids))])


def run_prediction(gguf: Path, ids: list[int]) -> np.ndarray:
    runtime = Runtime(gguf, load_mtp=True)
    context = runtime.new_context(len(ids), ctx_type=llama.LLAMA_CONTEXT_TYPE_MTP)
    return predict(runtime, context, ids, model_states(len(ids), llama.llama_model_n_embd_out(runtime.model)))


def prediction_case(case: Case, add_layer: Callable[[Saved], None], **config: Any) -> Case:
    """`add_layer` stores the layer, which transformers loads but never saves. `config` is what it needs for that."""
    folders: list[Path] = []

    def edit(saved: Saved) -> None:
        add_layer(saved)
        folders.append(saved.folder)

    def forward(model: Model, ids: Tensor) -> Tensor:
        text = model.config.get_text_config()
        text.update({"num_mtp_layers": 1, **config})
        model.config.name_or_path, model.config.dtype = str(folders[0]), torch.float32
        predictor = MtpModel.from_pretrained(model).eval()
        count, width = ids.shape[1], len(predictor.layers[0].hnorm.weight)
        states = torch.from_numpy(model_states(count, width))[None]
        return model.lm_head(predictor.forward_layer(0, states, torch.arange(count)[None], None, input_ids=ids))

    return replace(case, name=f"{case.name}-prediction", edit=edit, forward=forward, run=run_prediction, vision=None)


def copied_layer_case(case: Case, *, layer: int, prefix: str, final_norm: str, head: str | None = None) -> Case:
    """For a family whose prediction layer transformers does not load.

    The case's `edit` stores, under `prefix`, a copy of one of the model's own layers and the parts around it.
    """
    parts: dict[str, Tensor] = {}

    def edit(saved: Saved) -> None:
        assert case.edit
        case.edit(saved)
        parts.update({name.removeprefix(prefix): tensor for name, tensor in saved.tensors.items()})

    def forward(model: Model, ids: Tensor) -> Tensor:
        decoder = model.get_decoder()

        def normed(name: str, rows: Tensor) -> Tensor:
            decoder.norm.weight.data = parts[f"{name}.weight"]
            return decoder.norm(rows)

        embedded = decoder.embed_tokens(ids)
        states = torch.from_numpy(model_states(*embedded.shape[1:]))[None]
        joined = torch.cat([normed("enorm", embedded), normed("hnorm", states)], dim=-1) @ parts["eh_proj.weight"].T
        # The model's own pass gives the layer its mask and its positions.
        outputs = []
        decoder.layers[layer].register_forward_pre_hook(lambda _, inputs: (joined, *inputs[1:]))
        decoder.layers[layer].register_forward_hook(lambda _, inputs, output: outputs.append(output))
        decoder(input_ids=ids)
        weights = parts[f"{head}.weight"] if head else model.lm_head.weight
        return normed(final_norm, outputs[0]) @ weights.T * getattr(model, "logit_scale", 1)

    return replace(case, name=f"{case.name}-prediction", edit=edit, forward=forward, run=run_prediction, vision=None)
