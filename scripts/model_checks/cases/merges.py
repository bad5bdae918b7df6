import re
from dataclasses import replace
from typing import Any

from ..case import Case, Merge, Tensor
from ..formats import Quantized
from ..saved import save_under_own_names
from . import deepseek, gemma, granite, llama, mistral, mistral_layout, openai, qwen, step

BASES = {
    case.name: case
    for lineage in (deepseek, gemma, granite, llama, mistral, mistral_layout, openai, qwen, step)
    for case in lineage.CASES
}
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
VOCABULARY = ["embed_tokens", "lm_head"]
# More than the embedding has spare rows for. The text that is run has the first.
NEW_TOKENS = ["the", *(f"<new{index}>" for index in range(80))]
TIED = {"tie_word_embeddings": True}


def merged(name: str, base: str, *merges: Merge, config: dict[str, Any] | None = None, **changes: Any) -> Case:
    case = BASES[base]
    return replace(case, name=f"merge-{name}", merges=merges, config={**case.config, **(config or {})}, **changes)


def takes_any_adapter(case: Case) -> bool:
    """For --merged: whether an adapter of every layer of transformers' model is one of the case's checkpoint too."""
    # Their `edit` makes another model of it, or stores a layout that transformers does not load.
    rebuilt = {"deepseek-ocr", "deepseek-v4.1", "kimi-k3", "kimi-k3.1", "mimo-v2.5", "minimax-m3-published"}
    rebuilt.add("qwen3-asr-thinker")
    # transformers reorders the rows of their towers' queries and keys, and togguf refuses an update of those.
    reordered = {"kimi-k2.5", "kimi-k2.5-published", "step3.7", "step3.7-crops", "step3.5"}
    # PEFT does not take the first, and the errors of Gemma's are near their tolerance without an adapter.
    others = {"qwen3-omni", "gemma4-vision", "gemma4-audio"}
    is_plain = case.model is not None and case.adapter is None and not case.merges
    keeps_scales = isinstance(getattr(case.run, "__self__", None), Quantized)
    return (
        is_plain
        and not keeps_scales
        and not case.name.endswith("-prediction")
        and case.name not in rebuilt | reordered | others
    )


def lora(**options: Any) -> Merge:
    return Merge(options=options)


def stacks_of(tensors: dict[str, Tensor]) -> list[tuple[str, Tensor, Tensor]]:
    """Takes out the factors of each stack of 6 experts, as [expert, rank, inputs] and [expert, outputs, rank]."""
    stems = [name.removesuffix("lora_A.weight") for name in tensors if re.search(r"experts.*lora_A", name)]
    return [
        (
            stem,
            tensors.pop(f"{stem}lora_A.weight").unflatten(0, (6, -1)),
            tensors.pop(f"{stem}lora_B.weight").unflatten(1, (-1, 6)).permute(2, 0, 1),
        )
        for stem in stems
    ]


def as_peft_0_18(tensors: dict[str, Tensor], config: dict[str, Any]) -> None:
    """Its lora_A ran along the experts' outputs."""
    config["peft_version"] = "0.18.1"
    for stem, down, up in stacks_of(tensors):
        tensors[f"{stem}lora_A.weight"] = up.mT.flatten(0, 1)
        tensors[f"{stem}lora_B.weight"] = down.permute(2, 1, 0).flatten(1)


def as_transformers_4(tensors: dict[str, Tensor], config: dict[str, Any]) -> None:
    """Each expert had modules of its own."""
    config["target_parameters"] = None
    for stem, down, up in stacks_of(tensors):
        projections = ["gate_proj", "up_proj"] if stem.endswith("base_layer.") else ["down_proj"]
        for expert in range(6):
            for projection, rows in zip(projections, up[expert].chunk(len(projections)), strict=True):
                module = f"{stem.removesuffix('base_layer.')}{expert}.{projection}"
                tensors |= {f"{module}.lora_A.weight": down[expert], f"{module}.lora_B.weight": rows}


CASES = [
    merged("llama", "llama3", Merge()),
    merged("two-scaled", "qwen3", Merge(scale=0.5), Merge(options={"use_dora": True}, scale=-0.7)),
    merged("patterns", "qwen3", lora(use_rslora=True, rank_pattern={"v_proj": 9}, alpha_pattern={r"1\.mlp\..*": 1})),
    merged("vocabulary", "qwen3", lora(target_modules=VOCABULARY)),
    merged("biases", "qwen2", lora(target_modules=ATTENTION[:3], lora_bias=True), lora(bias="all")),
    merged("fan-in-fan-out", "gpt2", lora(fan_in_fan_out=True)),
    merged("dora", "llama3", lora(use_dora=True)),
    merged("dora-vocabulary", "qwen3", lora(use_dora=True, target_modules=VOCABULARY)),
    merged("dora-fan-in-fan-out", "gpt2", lora(use_dora=True, fan_in_fan_out=True)),
    # llama.cpp takes a transposed part of one projection, and reordered columns of another.
    merged("dora-deepseek", "deepseek-v3", lora(use_dora=True, target_parameters=None, target_modules=["kv_b_proj"])),
    merged("dora-qwen3.5", "qwen3.5", lora(use_dora=True)),
    merged("saved-modules", "qwen3", lora(modules_to_save=[*VOCABULARY, "norm"])),
    merged("trained-tokens", "qwen3", lora(trainable_token_indices=[*range(300, 400), 7, *range(299, 20, -3)])),
    merged("added-tokens", "qwen3", Merge(options={"modules_to_save": VOCABULARY}, added_tokens=NEW_TOKENS)),
    merged(
        "added-tokens-adapted", "llama2", Merge(options={"target_modules": VOCABULARY}, added_tokens=NEW_TOKENS[1:])
    ),
    merged(
        "tied-added-tokens",
        "qwen3",
        Merge(options={"trainable_token_indices": list(range(900, 1040))}, added_tokens=NEW_TOKENS),
        config=TIED,
    ),
    merged("tied-saved-apart", "qwen3", lora(modules_to_save=VOCABULARY), config=TIED),
    merged(
        "tied-saved-embedding",
        "qwen3",
        Merge(options={"modules_to_save": ["embed_tokens"]}, added_tokens=NEW_TOKENS),
        config=TIED,
    ),
    merged("tied-saved-together", "gemma2", lora(modules_to_save=["embed_tokens"], ensure_weight_tying=True)),
    merged("tied-head", "qwen3", Merge(options={"target_modules": ["lm_head"]}, as_trained=True), config=TIED),
    merged("tied-embedding", "gemma3", Merge(options={"target_modules": ["embed_tokens"]}, as_trained=True)),
    merged(
        "tied-together",
        "qwen3",
        Merge(options={"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, as_trained=True),
        config=TIED,
    ),
    merged("experts", "qwen3-moe", lora(rank_pattern={"experts.down_proj": 2}, alpha_pattern={"gate_up_proj": 3})),
    merged("experts-square", "qwen3-moe", lora(target_modules=[], target_parameters=["experts.gate_up_proj"])),
    merged("experts-peft-0.18", "qwen3-moe", Merge(edit=as_peft_0_18)),
    merged("experts-one-by-one", "qwen3-moe", Merge(edit=as_transformers_4)),
    merged("experts-one-by-one-fused", "qwen3-moe", Merge(edit=as_transformers_4), prepare=save_under_own_names),
    merged("experts-saved", "mixtral", lora(target_modules=ATTENTION, modules_to_save=["experts", "gate"])),
    merged("router", "mixtral", lora(target_modules=[], target_parameters=["gate.weight", "experts.down_proj"])),
    merged("mixtral", "mixtral", Merge()),
    merged("granite-moe", "granite-moe-shared", Merge()),
    merged("gpt-oss", "gpt-oss", Merge()),
    merged("llama4", "llama4", Merge()),
    merged("qwen3-vl-moe", "qwen3-vl-moe", Merge()),
    merged("gemma3-vision", "gemma3-vision", Merge()),
    merged("step3.7", "step3.7", lora(exclude_modules=r".*(vision_model|projector).*")),
    merged("mistral-layout-fp8", "mistral-layout-fp8", Merge()),
    merged("mistral-layout-dora", "mistral-layout-dense", lora(use_dora=True)),
]
