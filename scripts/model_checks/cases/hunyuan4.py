from dataclasses import replace

from ..appended_layer import with_prediction_layer
from ..case import SMALL, Case, rope
from ..saved import Saved, as_in_memory
from ..sparse import INDEXER, LATENT, use_one_epsilon
from ..vocabularies import DEEPSEEK3_SPLITS, ByteLevel
from .deepseek import ROUTED_EXPERTS

HUNYUAN = ByteLevel(splits=DEEPSEEK3_SPLITS, bos="<｜hy_begin▁of▁sentence｜>", eos="<｜hy_eos｜>")
HY3 = Case(
    name="hunyuan-3",
    model="HYV3ForCausalLM",
    vocabulary=HUNYUAN,
    config=SMALL
    | {"head_dim": 32, "rope_parameters": rope(), "num_hidden_layers": 4}
    | {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "num_shared_experts": 2}
    | {"router_scaling_factor": 1.7, "mlp_layer_types": ["dense", "sparse", "dense", "sparse"]},
)
HY4 = Case(
    name="hunyuan-4",
    model="HYV4ForCausalLM",
    vocabulary=HUNYUAN,
    config=LATENT
    | INDEXER
    | ROUTED_EXPERTS
    | {"num_hidden_layers": 4, "rope_parameters": rope(), "swiglu_limit": 0.8}
    | {"hc_mult": 3, "hc_magnitude": 1.5, "hc_eps": 1e-2},
    prepare=use_one_epsilon,
)


def with_tencents_final_norm(saved: Saved) -> None:
    saved.rename(r"shared_head\.norm", "final_layernorm")


def as_published(saved: Saved) -> None:
    """Tencent's names, which transformers does not quite restore, and a draft layer."""
    saved.rename(r"hc_pre\.(hc_\w+_layer)", r"\1.hc_pre")
    saved.rename(r"hc_pre\.hc_head", "hc_head")
    saved.rename(r"(mlp\..*)linear_gate", r"\1gate_proj")
    saved.add("model.mtp_layers.0.eh_proj.weight", 64, 128)
    for key in ("indexer_types", "mlp_layer_types"):
        del saved.config[key]


CASES = [
    with_prediction_layer(replace(HY3, edit=with_tencents_final_norm)),
    replace(HY3, name="hunyuan-3-in-memory", edit=as_in_memory),
    HY4,
    replace(HY4, name="hunyuan-4-published", edit=as_published),
    replace(HY4, name="hunyuan-4-in-memory", config={**HY4.config, "tie_word_embeddings": True}, edit=as_in_memory),
]
