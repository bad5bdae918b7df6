from ..case import SMALL, Case, rope
from ..saved import save_under_own_names
from ..vocabularies import QWEN2_SPLIT, ByteLevel

KOLIBRI_VOCABULARY = ByteLevel(splits=[QWEN2_SPLIT], eos="<|im_end|>", pad="<|endoftext|>")
KOLIBRI = {key: value for key, value in SMALL.items() if key != "intermediate_size"} | {
    "head_dim": 32,
    "rope_parameters": rope(),
    "sliding_window": 9,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 48,
}

CASES = [
    Case(name="kolibri1", model="Kolibri1ForCausalLM", vocabulary=KOLIBRI_VOCABULARY, config=KOLIBRI),
    Case(
        name="kolibri1-normalized",
        model="Kolibri1ForCausalLM",
        vocabulary=KOLIBRI_VOCABULARY,
        config=KOLIBRI | {"norm_topk_prob": True, "tie_word_embeddings": True},
        prepare=save_under_own_names,
    ),
]
