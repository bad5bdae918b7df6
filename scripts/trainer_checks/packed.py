"""bitsandbytes, AutoAWQ and AutoRound: each packs the matrices, and says what they stand for."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from model_checks.case import Tensor
from model_checks.cases.formats import DENSE
from model_checks.saved import Saved

from .comparison import Check, copy_of, require_same, saved_trial

# A linear layer -> the state of its packed form, and the weights that the library computes with.
Pack = Callable[[Any], tuple[dict[str, Tensor], Tensor]]
GROUP = 32
# Weights are below 1, and AutoAWQ rounds them to F16.
F16_ROUNDING = 3e-4
F32_ROUNDING = 1e-7


def check_packed(pack: Pack, settings: dict[str, Any], tolerance: float, togguf: Path, folder: Path) -> str:
    trial = saved_trial(DENSE, togguf, folder)
    packed, plain = Saved(copy_of(trial, "packed")), Saved(copy_of(trial, "plain"))
    for name in plain.matching(r"_proj\.weight$"):
        module = name.removesuffix(".weight")
        state, plain.tensors[name] = pack(trial.model.get_submodule(module))
        del packed.tensors[name]
        packed.tensors |= {f"{module}.{key}": tensor for key, tensor in state.items()}
    packed.config["quantization_config"] = settings
    packed.write()
    plain.write()
    return require_same(trial, packed.folder, plain.folder, tolerance)


def bitsandbytes_4bit(
    kind: str, twice: bool, block: int, storage: Any, linear: Any
) -> tuple[dict[str, Tensor], Tensor]:
    from bitsandbytes import functional

    codes, state = functional.quantize_4bit(
        linear.weight, blocksize=block, compress_statistics=twice, quant_type=kind, quant_storage=storage
    )
    stored = {f"weight.{key}": tensor for key, tensor in state.as_dict(packed=True).items()}
    return stored | {"weight": codes}, functional.dequantize_4bit(codes, state)


def bitsandbytes_int8(linear: Any) -> tuple[dict[str, Tensor], Tensor]:
    import bitsandbytes

    layer = bitsandbytes.nn.Linear8bitLt(linear.in_features, linear.out_features, bias=False, has_fp16_weights=False)
    layer.load_state_dict(linear.state_dict())
    state = layer.to("cpu").state_dict()
    return state, bitsandbytes.functional.int8_vectorwise_dequant(state["weight"], state["SCB"])


def round_to_groups(linear: Any, bits: int, symmetric: bool) -> tuple[Tensor, Tensor]:
    """Rounds the layer's weights, as a library does before it packs them. Returns the scales and the zero points."""
    groups = linear.weight.unflatten(1, (-1, GROUP))
    most = 2**bits - 1
    scales = ((groups.amax(-1) - groups.amin(-1)) / most).half().float()
    # AutoRound's own reader takes a zero point of 0 wrongly in the format that stores it less one.
    zeros = (
        torch.full_like(scales, 2 ** (bits - 1)) if symmetric else (-groups.amin(-1) / scales).round().clamp(1, most)
    )
    codes = ((groups / scales[..., None]).round() + zeros[..., None]).clamp(0, most)
    linear.weight.copy_(((codes - zeros[..., None]) * scales[..., None]).flatten(1))
    return scales, zeros


def bare_package(name: str) -> Any:
    """Lets its modules be imported without its __init__, which needs much that the packing does not."""
    if name not in sys.modules:
        spec = importlib.util.find_spec(name)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return sys.modules[name]


def autoawq(linear: Any) -> tuple[dict[str, Tensor], Tensor]:
    bare_package("awq")
    gemm = importlib.import_module("awq.modules.linear.gemm")
    scales, zeros = round_to_groups(linear, 4, symmetric=False)
    layer = gemm.WQLinear_GEMM.from_linear(linear, 4, GROUP, scales=scales.T.contiguous(), zeros=zeros.T.contiguous())
    return layer.state_dict(), gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales, 4, GROUP).T.float()


def auto_round(packing: str, bits: int, symmetric: bool, linear: Any) -> tuple[dict[str, Tensor], Tensor]:
    module = "qlinear_torch_zp" if packing == "auto_round:auto_gptq" else "qlinear_torch"
    bare_package("auto_round")
    bare_package("auto_round.utils").get_packing_device = lambda _device: "cpu"
    library = importlib.import_module(f"auto_round_extension.torch.{module}")
    scales, zeros = round_to_groups(linear, bits, symmetric)
    layer = library.QuantLinear(bits, GROUP, linear.in_features, linear.out_features, bias=False)
    layer.device = "cpu"  # as AutoRound's exporter sets it
    layer.pack(linear, scales, 2 ** (bits - 1) if symmetric else zeros, device="cpu")
    return dict(layer.state_dict()), layer.float()(torch.eye(linear.in_features)).T


def all_checks() -> dict[str, Check]:
    checks: dict[str, Check] = {}
    bnb = {"quant_method": "bitsandbytes"}
    packs: dict[str, Pack] = {
        "nf4": partial(bitsandbytes_4bit, "nf4", False, 64, torch.uint8),
        "fp4": partial(bitsandbytes_4bit, "fp4", False, 128, torch.uint8),
        "nf4-double": partial(bitsandbytes_4bit, "nf4", True, 64, torch.uint8),
        "fp4-double": partial(bitsandbytes_4bit, "fp4", True, 64, torch.uint8),
        "nf4-stored-as-bf16": partial(bitsandbytes_4bit, "nf4", True, 64, torch.bfloat16),
        "int8": bitsandbytes_int8,
    }
    for name, pack in packs.items():
        checks[f"bitsandbytes-{name}"] = partial(check_packed, pack, bnb, F32_ROUNDING)
    awq = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm", "zero_point": True}
    checks["awq"] = partial(check_packed, autoawq, awq, F16_ROUNDING)
    for packing, label in (("auto_round:auto_gptq", "gptq"), ("auto_round", "own")):
        for bits, symmetric in ((2, True), (3, True), (3, False), (4, True), (4, False), (8, False)):
            settings = {"quant_method": "auto-round", "packing_format": packing, "bits": bits, "group_size": GROUP}
            checks[f"auto-round-{label}-{bits}-{'symmetric' if symmetric else 'asymmetric'}"] = partial(
                check_packed, partial(auto_round, packing, bits, symmetric), settings, F32_ROUNDING
            )
    return checks


CHECKS = all_checks()
