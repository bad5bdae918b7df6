from dataclasses import replace

from ..case import Case, Output
from ..prediction import prediction_case
from ..saved import Saved
from .qwen import QWEN
from .qwen4 import DELTA_AND_EXPERTS, MROPE


def add_layer(saved: Saved) -> None:
    saved.duplicate(r"^model\.(language_model\.)?layers\.1\.", "mtp.layers.0.")
    saved.add("mtp.fc.weight", 64, 128)
    for norm in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
        saved.add(f"mtp.{norm}.weight", 64)


TEXT = DELTA_AND_EXPERTS | {"layer_types": ["linear_attention", "full_attention"] * 2}
NEXT = Case(
    name="qwen3-next", model="Qwen3NextForCausalLM", vocabulary=QWEN, config=TEXT, arguments=["--prediction-layers"]
)
QWEN35 = Case(name="qwen3.5-moe", model="Qwen3_5MoeForCausalLM", vocabulary=QWEN, config=TEXT | MROPE)

CASES = [
    *(prediction_case(case, add_layer, mtp_layer_types=["full_attention"]) for case in (NEXT, QWEN35)),
    replace(NEXT, name="qwen3-next-beside-its-prediction-layer", edit=add_layer),
    Case(
        name="qwen3.5-headless",
        model="Qwen3_5TextModel",
        vocabulary=QWEN,
        config=TEXT | MROPE,
        output=Output.TOKEN_EMBEDDINGS,
    ),
]
