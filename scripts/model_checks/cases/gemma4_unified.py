import ctypes
from dataclasses import replace
from pathlib import Path

import llama_cpp as llama
import numpy as np
import torch

from ..case import F16_TOLERANCE, Audio, Case, Failed, Model, Tensor, Vision
from ..prediction import model_states, predict
from ..runtime import Runtime
from ..saved import Saved, save_under_own_names
from .gemma4 import GEMMA4, IMAGE, KEYS_AS_VALUES, TEXT, audio_features

SUPPRESSED = [GEMMA4.id("<image|>"), GEMMA4.id("<mask>")]
UNIFIED_TEXT = TEXT | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
UNIFIED = Case(
    name="gemma4-unified",
    model="Gemma4UnifiedForConditionalGeneration",
    vocabulary=GEMMA4,
    config={
        "text_config": UNIFIED_TEXT,
        "vision_config": {"mm_embed_dim": 32, "output_proj_dims": 32, "mm_posemb_size": 12, "rms_norm_eps": 1e-3},
        "audio_config": {"audio_embed_dim": 640},
    },
    tolerance=F16_TOLERANCE,
    vision=Vision(processor="Gemma4UnifiedImageProcessor", options=IMAGE.options, width=480, height=336),
    audio=Audio(extractor="Gemma4UnifiedAudioFeatureExtractor", samples=20_000, embed=audio_features),
)

# The two sides count a draft's window from different tokens, so it is wider than the text.
TARGET_TEXT = TEXT | KEYS_AS_VALUES | {"sliding_window": 64}
TARGET = Case(name="target", model="Gemma4ForCausalLM", vocabulary=GEMMA4, config=TARGET_TEXT)
DRAFT_TEXT = TARGET_TEXT | {"hidden_size": 32, "num_kv_shared_layers": 4, "vocab_size_per_layer_input": 0}
DRAFTS = 4


def suppress_tokens(saved: Saved) -> None:
    saved.write_json("generation_config.json", {"suppress_tokens": SUPPRESSED})


def run_suppressing(gguf: Path, ids: list[int]) -> np.ndarray:
    runtime = Runtime(gguf)
    count = ctypes.c_int32()
    tokens = llama.llama_vocab_get_suppress_tokens(runtime.vocabulary, ctypes.byref(count))
    if sorted(tokens[: count.value]) != sorted(SUPPRESSED):
        raise Failed("llama.cpp would not suppress the tokens of generation_config.json")
    return runtime.evaluate(ids)


def draft(model: Model, ids: Tensor) -> Tensor:
    """Each of the first tokens in turn stands for the one after the text, which the target has read."""
    target = model.target.model
    shared = target(input_ids=ids, return_shared_kv_states=True).shared_kv_states
    states = torch.from_numpy(model_states(DRAFTS, target.config.hidden_size))
    inputs = torch.cat([target.embed_tokens(ids[0, :DRAFTS]), states], dim=-1)
    position = torch.tensor([[ids.shape[1]]])
    return torch.cat(
        [model(inputs_embeds=row[None, None], position_ids=position, shared_kv_states=shared).logits for row in inputs]
    )


def run_draft(gguf: Path, ids: list[int]) -> np.ndarray:
    target = Runtime(gguf.parent / "target" / gguf.name)
    target_context = target.new_context(len(ids))
    runtime = Runtime(gguf, load_mtp=True)
    context = runtime.new_context(len(ids), ctx_type=llama.LLAMA_CONTEXT_TYPE_MTP, ctx_other=target_context)
    # Only now, since making the draft's context empties the cache that the two share.
    target.decode(target_context, ids)
    states = model_states(DRAFTS, llama.llama_model_n_embd_out(runtime.model))
    return np.concatenate([predict(runtime, context, [ids[i]], states[i : i + 1], len(ids)) for i in range(DRAFTS)])


ASSISTANT = Case(
    name="gemma4-assistant",
    model="Gemma4AssistantForCausalLM",
    vocabulary=GEMMA4,
    config={"text_config": DRAFT_TEXT, "backbone_hidden_size": 64},
    target=TARGET,
    forward=draft,
    run=run_draft,
    tolerance=F16_TOLERANCE,
)

CASES = [
    UNIFIED,
    replace(UNIFIED, name="gemma4-unified-own-names", prepare=save_under_own_names),
    replace(
        UNIFIED,
        name="gemma4-unified-text",
        model="Gemma4UnifiedForCausalLM",
        config=UNIFIED_TEXT,
        edit=suppress_tokens,
        run=run_suppressing,
        vision=None,
        audio=None,
    ),
    ASSISTANT,
    replace(ASSISTANT, name="gemma4-unified-assistant", model="Gemma4UnifiedAssistantForCausalLM"),
]
