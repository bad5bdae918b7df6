"""The codes and scales that a quantization config implies in place of a checkpoint's matrices."""

import fnmatch
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .tensors import Stored, Tensors

Config = dict[str, Any]
# (module, rows, columns) -> what is stored for its weight
Pack = Callable[[str, int, int], Tensors]

SCALAR = Stored("F32", ())
# No library packs embeddings or routers, and none of these releases its vision tower.
NEVER_PACKED = re.compile(r"embed|(^|\.)(gate|router\.proj|head|lm_head|shared_expert_gate)$|visual|vision|projector")


def nvfp4(module: str, rows: int, columns: int) -> Tensors:
    return {
        f"{module}.weight": Stored("U8", (rows, columns // 2)),
        f"{module}.weight_scale": Stored("F8_E4M3", (rows, columns // 16)),
        f"{module}.weight_scale_2": SCALAR,
        f"{module}.input_scale": SCALAR,
    }


def tensor_fp8(module: str, rows: int, columns: int) -> Tensors:
    codes = Stored("F8_E4M3", (rows, columns))
    return {f"{module}.weight": codes, f"{module}.weight_scale": SCALAR, f"{module}.input_scale": SCALAR}


def block_fp8(config: Config, scheme: Config, module: str, rows: int, columns: int) -> Tensors:
    if config.get("expert_dtype") == "fp4" and ".experts." in module:
        scales = Stored("F8_E8M0", (rows, columns // 32))
        return {f"{module}.weight": Stored("I8", (rows, columns // 2)), f"{module}.scale": scales}
    height, width = scheme["weight_block_size"]
    blocks = (math.ceil(rows / height), math.ceil(columns / width))
    # DeepSeek's own layout, told by its names.
    scale, dtype = ("scale", "F8_E8M0") if re.search(r"\.(attn|ffn)\.", module) else ("weight_scale_inv", "F32")
    return {f"{module}.weight": Stored("F8_E4M3", (rows, columns)), f"{module}.{scale}": Stored(dtype, blocks)}


def compressed(weights: Config, module: str, rows: int, columns: int) -> Tensors:
    groups = (rows, columns // weights["group_size"])
    if weights["type"] == "float":
        codes = Stored("U8", (rows, columns // 2))
        return {f"{module}.weight_packed": codes, f"{module}.weight_scale": Stored("U8", groups)}
    return {
        f"{module}.weight_packed": Stored("I32", (rows, columns * weights["num_bits"] // 32)),
        f"{module}.weight_scale": Stored("BF16", groups),
        f"{module}.weight_shape": Stored("I32", (2,)),
    }


MODELOPT_PACKS: dict[str, Pack] = {"NVFP4": nvfp4, "W4A16_NVFP4": nvfp4, "FP8": tensor_fp8}


class Scheme:
    def __init__(self, config: Config, modelopt: Config) -> None:
        stated = config.get("quantization_config") or config.get("text_config", {}).get("quantization_config") or {}
        scheme = modelopt | stated
        self.by_module = scheme.get("quantized_layers", {})
        self.is_modelopt = "quant_algo" in scheme
        self.usual: Pack | None = MODELOPT_PACKS.get(scheme.get("quant_algo", ""))
        if scheme.get("quant_method") == "fp8":
            self.usual = partial(block_fp8, config, scheme)
        elif scheme.get("quant_method") == "compressed-tensors":
            self.usual = partial(compressed, scheme["config_groups"]["group_0"]["weights"])
        # Beside a list of its own layers, ModelOpt's exclusions say nothing of the others' format.
        keys = [] if self.by_module else ["ignore", "exclude_modules", "modules_to_not_convert"]
        names = {name for key in keys for name in scheme.get(key, [])}
        patterns = [name[3:] if name.startswith("re:") else fnmatch.translate(name) for name in sorted(names)]
        self.excluded = re.compile("|".join(patterns) or "$^")

    def pack_for(self, module: str) -> Pack | None:
        experts = module.partition(".experts.")[0] + ".experts"
        for name in (module, experts, experts.removeprefix("model.")):
            if name in self.by_module:
                return MODELOPT_PACKS[self.by_module[name]["quant_algo"]]
        return None if self.usual is None or NEVER_PACKED.search(module) or self.excluded.match(module) else self.usual


def separate_experts(tensors: Tensors) -> Iterator[tuple[str, Stored]]:
    """ModelOpt stores each expert of a fused tensor as a module of its own."""
    for name, stored in tensors.items():
        experts, _, last = name.rpartition(".")
        if not experts.endswith(".experts") or len(stored.shape) != 3:
            yield name, stored
            continue
        count, rows, columns = stored.shape
        parts = ["gate_proj", "up_proj"] if last == "gate_up_proj" else [last]
        for index in range(count):
            for part in parts:
                yield f"{experts}.{index}.{part}.weight", Stored(stored.dtype, (rows // len(parts), columns))


def packed_tensors(tensors: Tensors, config: Config, modelopt: Config) -> Tensors:
    scheme = Scheme(config, modelopt)
    packed: Tensors = {}
    for name, stored in separate_experts(tensors) if scheme.is_modelopt else tensors.items():
        module = name.removesuffix(".weight")
        is_matrix = module != name and len(stored.shape) == 2 and stored.shape[1] % 32 == 0
        pack = scheme.pack_for(module) if is_matrix else None
        packed |= pack(module, *stored.shape) if pack else {name: stored}
    return packed
