"""What mlx-lm saves: each family in its layout, each kind of quantization, and adapters."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from model_checks.case import Case
from model_checks.cases.formats import DENSE, SPARSE
from model_checks.command import load_lineages
from model_checks.runtime import Runtime
from model_checks.saved import Saved, save_under_own_names

from .comparison import Check, copy_of, require_same, saved_trial

# Cases of scripts/check-models.
LAYOUT_CASES = """afmoe command-r7b deepseek-v2 deepseek-v3 deepseek-v3.2 exaone-moe gemma2 gemma3 gemma3-vision gemma4
    gemma4-moe glm4-moe glm4-moe-lite gpt2 granite-4-hybrid granite-moe kimi-linear laguna lfm2 lfm2-moe ling-2 llama3
    llama4-vision minimax-m2 minimax-m3 mistral-small4 mixtral muse-glimmer nemotron-h-moe qwen2-moe
    qwen3-moe qwen3-next qwen3.5-moe-vision qwen3.5-vision step3.5""".split()
# mlx-lm asks for these, though nothing that it saves depends on them.
UNUSED_KEYS = {"rope_theta": 1e4, "rope_scaling": None, "partial_rotary_factor": 1.0, "rotary_dim": 8, "n_ctx": 512}
MORE_KEYS: dict[str, dict[str, Any]] = {
    "deepseek-v2": {"rope_scaling": {"type": "yarn", "factor": 1.0}},
    "exaone-moe": {"is_moe_layer": [False] + [True] * 7},
    "lfm2": {"block_dim": 64, "block_ff_dim": 96},
    "ling-2": {"moe_router_enable_expert_bias": True},
    "minimax-m2": {"shared_intermediate_size": 0},
    "step3.5": {
        "attention_other_setting": {"num_attention_heads": 6, "num_attention_groups": 2},
        "rope_scaling": None,
    },
}
PUBLISHED_NAMES = {"gpt2": (r"^transformer\.", ""), "kimi-linear": (r"\.0\.block_sparse_moe\.", ".0.mlp.")}
ROUNDING = 1e-6


def load_in_mlx(folder: Path, more_keys: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
    """Not strictly, since mlx-lm has some sizes built in. What it leaves unloaded shows in any comparison."""
    from mlx_lm import utils

    config = json.loads((folder / "config.json").read_text())
    stated = config.get("text_config", config)
    text = UNUSED_KEYS | ({"num_experts": stated["num_local_experts"]} if "num_local_experts" in stated else {})
    text |= stated | (more_keys or {})
    changes = {"text_config": text} if "text_config" in config else text
    return utils.load_model(folder, strict=False, model_config=changes)[0], config


def save_from_mlx(model: Any, config: dict[str, Any], folder: Path) -> Path:
    from mlx_lm import utils

    (folder / "model.safetensors").unlink()
    utils.save_model(folder, model)
    utils.save_config(dict(config), folder / "config.json")
    return folder


def check_layout(case: Case, togguf: Path, folder: Path) -> str:
    """mlx-lm loads the case as it is published, and saves it. That must run as it does in transformers."""
    if case.name == "qwen3.5-moe-vision":
        case = replace(case, prepare=save_under_own_names, edit=None)
    if case.name == "gpt2":
        case = replace(case, config={**case.config, "n_inner": None})
    trial = saved_trial(replace(case, vision=None), togguf, folder)
    saved = Saved(trial.checkpoint)
    if case.name in PUBLISHED_NAMES:
        saved.rename(*PUBLISHED_NAMES[case.name])
    if case.name == "ling-2":
        saved.config["model_type"] = "bailing_moe"
    saved.write()
    model, config = load_in_mlx(trial.checkpoint, MORE_KEYS.get(case.name))
    trial.run_togguf(save_from_mlx(model, config, copy_of(trial, "mlx")), trial.gguf)
    return trial.check_output(Runtime(trial.gguf))


def check_quantized(mode: str, bits: int, group: int, mixed: bool, togguf: Path, folder: Path) -> str:
    import mlx.core as mx
    from mlx_lm import utils

    def choose(path: str, _module: Any) -> bool | dict[str, Any]:
        return {"bits": 8, "group_size": 32} if mixed and path.endswith(("gate", "down_proj")) else True

    trial = saved_trial(SPARSE, togguf, folder)
    model, config = load_in_mlx(trial.checkpoint)
    model, stated = utils.quantize_model(model, config, group, bits, mode=mode, quant_predicate=choose)
    packed = save_from_mlx(model, stated, copy_of(trial, "packed"))
    model = utils.dequantize_model(model)
    model.set_dtype(mx.float32)
    return require_same(trial, packed, save_from_mlx(model, config, copy_of(trial, "plain")), ROUNDING)


def check_adapter(case: Case, kind: str, keys: list[str] | None, togguf: Path, folder: Path) -> str:
    """Merged into the model as transformers saved it, and as MLX did."""
    import mlx.core as mx
    from mlx.utils import tree_flatten, tree_map, tree_unflatten
    from mlx_lm.tuner.utils import linear_to_lora_layers

    trial = saved_trial(case, togguf, folder)
    model, config = load_in_mlx(trial.checkpoint)
    resaved = save_from_mlx(model, config, copy_of(trial, "resaved"))
    parameters = {"rank": 4, "scale": 1.5, "dropout": 0.0} | ({"keys": keys} if keys else {})
    model.freeze()
    linear_to_lora_layers(model, 2, parameters, use_dora=kind == "dora")
    mx.random.seed(0)
    model.update(tree_map(lambda each: each + 0.1 * mx.random.normal(each.shape), model.trainable_parameters()))
    adapter = folder / "adapter"
    adapter.mkdir()
    mx.save_safetensors(str(adapter / "adapters.safetensors"), dict(tree_flatten(model.trainable_parameters())))
    settings = {"fine_tune_type": kind, "num_layers": 2, "lora_parameters": parameters}
    (adapter / "adapter_config.json").write_text(json.dumps(settings))

    fused = [(name, module.fuse()) for name, module in model.named_modules() if hasattr(module, "fuse")]
    model.update_modules(tree_unflatten(fused))
    expected = save_from_mlx(model, config, copy_of(trial, "fused"))
    require_same(trial, resaved, expected, ROUNDING, ["--lora", adapter])
    return require_same(trial, trial.checkpoint, expected, ROUNDING, ["--lora", adapter])


def checks() -> dict[str, Check]:
    cases = {case.name: case for members in load_lineages().values() for case in members}
    found: dict[str, Check] = {}
    for name in LAYOUT_CASES:
        found[f"mlx-layout-{name}"] = partial(check_layout, cases[name])
    for bits, group in ((2, 32), (3, 64), (4, 64), (5, 32), (6, 64), (8, 32)):
        found[f"mlx-affine-{bits}"] = partial(check_quantized, "affine", bits, group, False)
    for mode, bits, group in (("mxfp4", 4, 32), ("mxfp8", 8, 32), ("nvfp4", 4, 16)):
        found[f"mlx-{mode}"] = partial(check_quantized, mode, bits, group, False)
    found["mlx-mixed-affine"] = partial(check_quantized, "affine", 4, 64, True)
    found["mlx-mixed-mxfp4"] = partial(check_quantized, "mxfp4", 4, 32, True)
    found["mlx-adapter-lora"] = partial(check_adapter, DENSE, "lora", None)
    found["mlx-adapter-dora"] = partial(check_adapter, DENSE, "dora", None)
    found["mlx-adapter-embedding"] = partial(check_adapter, DENSE, "lora", ["model.embed_tokens", "self_attn.q_proj"])
    found["mlx-adapter-experts"] = partial(check_adapter, SPARSE, "lora", None)
    return found
