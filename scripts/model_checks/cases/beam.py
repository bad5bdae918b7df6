from ..case import SMALL, Case, rope
from ..vocabularies import O200K_SPLIT, ByteLevel

BEAM_VOCABULARY = ByteLevel(splits=[O200K_SPLIT], eos="<|return|>", pad="<|endoftext|>")
BEAM = SMALL | {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "sliding_window": 8,
    "num_experts": 16,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
}
OPTIONS = {
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "sliding_attention"],
    "mlp_layer_types": ["dense", "sparse", "sparse", "sparse"],
    "rope_parameters": {"sliding_attention": rope(), "full_attention": None},
    "n_group": 4,
    "topk_group": 2,
    "norm_topk_prob": False,
    "routed_scaling_factor": 1.7,
    "final_logit_softcapping": 3.0,
}

CASES = [
    Case(name="beam", model="BeamForCausalLM", vocabulary=BEAM_VOCABULARY, config=BEAM | OPTIONS),
    Case(
        name="beam-defaults",
        model="BeamForCausalLM",
        vocabulary=BEAM_VOCABULARY,
        config=BEAM | {"final_logit_softcapping": None},
        edit=lambda saved: saved.unset("layer_types", "mlp_layer_types", "rope_parameters", "n_group", "topk_group"),
    ),
]
