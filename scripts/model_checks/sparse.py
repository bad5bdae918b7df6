"""What the cases of models with latent attention and an indexer share."""

from .case import SMALL, Known, Model, Part
from .cases.deepseek import LATENT_ATTENTION

LATENT = LATENT_ATTENTION | {"rms_norm_eps": SMALL["rms_norm_eps"]}
# With few heads, all of a token's scores may be 0, and each side would break such ties in its own way.
INDEXER = {"index_n_heads": 32, "index_head_dim": 64, "index_topk": 12}


def use_one_epsilon(model: Model) -> None:
    """transformers leaves the latents' norms at 1e-6, where the models' own code and llama.cpp follow the config."""
    for name, module in model.named_modules():
        if name.endswith("_a_layernorm"):
            module.variance_epsilon = model.config.rms_norm_eps


def draft_without_indexer(model: Model) -> None:
    model.model.layers[-1].self_attn.indexer.index_topk = model.config.max_position_embeddings


DENSE_DRAFTS = Known(
    part=Part.OUTPUT, reason="a prediction layer attends to every token", emulate=draft_without_indexer
)
