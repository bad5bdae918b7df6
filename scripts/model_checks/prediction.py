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


def run_prediction(gguf: Path, ids: list[int]) -> np.ndarray:
    runtime = Runtime(gguf, load_mtp=True)
    context = runtime.new_context(len(ids), ctx_type=llama.LLAMA_CONTEXT_TYPE_MTP)
    states = model_states(len(ids), llama.llama_model_n_embd_out(runtime.model))
    batch = llama.llama_batch_ext_init(context)
    for index, (token, state) in enumerate(zip(ids, states, strict=True)):
        row = llama.llama_embd(state.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, len(state))
        llama.llama_batch_ext_add_token(batch, 0, token)
        require(llama.llama_batch_ext_set_embd_state(batch, index, row), "take the model's state")
        llama.llama_batch_ext_set_pos(batch, index, (llama.llama_pos * 4)(*[index] * 4))
        llama.llama_batch_ext_set_output_logits(batch, index, True)
    require(llama.llama_process(context, llama.LLAMA_PROCESS_TYPE_DECODE, batch) == 0, "run the prediction layer")
    width = llama.llama_vocab_n_tokens(runtime.vocabulary)
    return np.stack([copy_of(llama.llama_get_logits_ith(context, index), width) for index in range(len(ids))])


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
