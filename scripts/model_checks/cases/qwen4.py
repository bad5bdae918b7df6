from dataclasses import replace

from ..case import SMALL, Case, rope
from ..prediction import prediction_case
from ..saved import Saved, random_tensor
from .qwen import EXPERTS, IMAGE_TOKENS, QWEN, QWEN3_IMAGE, QWEN3_TOWER

DELTA_AND_EXPERTS = (
    SMALL
    | EXPERTS
    | {
        "num_hidden_layers": 4,
        "head_dim": 32,
        # llama.cpp uses it for DeltaNet's queries and keys too, where transformers always has this one.
        "rms_norm_eps": 1e-6,
        "rope_parameters": rope(partial_rotary_factor=0.5),
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "linear_conv_kernel_dim": 3,
        "shared_expert_intermediate_size": 48,
    }
)
MROPE = {"rope_parameters": rope(partial_rotary_factor=0.5, mrope_section=[3, 3, 2], mrope_interleaved=True)}
TEXT = DELTA_AND_EXPERTS | {
    **MROPE,
    "layer_types": ["linear_attention", "indexed_attention"] * 2,
    "output_gate_type": "sigmoid",
    "hc_count": 3,
    "hc_lowrank": 20,
    # Enough that no two groups tie at a score of 0.
    "indexer_n_heads": 12,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": 12,
    "indexer_compress_ratio": 3,
}
NGRAMS = {
    "ple_layer_ids": [3],
    "ngram_size": 3,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 100,
    "ple_conv_kernel_size": 3,
    "split_ngram_parts": 12,
    "seed": 7,
    # The first stops an n-gram.
    "eos_token_id": [QWEN.id("<|im_end|>"), QWEN.id("<|endoftext|>")],
}


def add_prediction_layer(saved: Saved) -> None:
    saved.duplicate(r"^model\.(language_model\.)?layers\.1\.", "mtp.layers.0.")
    saved.duplicate(r"^model\.(language_model\.)?hyper_connection_mixer\.", "mtp.hyper_connection_mixer.")
    for name in ("mtp.fc_embedding.weight", "mtp.fc_hidden.weight"):
        # The file has these two as BF16.
        saved.tensors[name] = random_tensor(64, 64).bfloat16().float()
    saved.add("mtp.pre_fc_norm_embedding.weight", 64)
    saved.add("mtp.pre_fc_norm_hidden.weight", 3 * 64)


def spell_as_published(saved: Saved) -> None:
    saved.config["text_config"]["layer_types"] = ["linear_attention", "full_attention"] * 2
    add_prediction_layer(saved)


TEXT_CASE = Case(name="qwen3.8-flash-text", model="Qwen4ExpForCausalLM", vocabulary=QWEN, config=TEXT)

CASES = [
    TEXT_CASE,
    # ggml rounds the input of a BF16 matrix to BF16.
    prediction_case(replace(TEXT_CASE, tolerance=5e-3), add_prediction_layer, mtp_layer_types=["indexed_attention"]),
    Case(
        name="qwen3.8-flash",
        model="Qwen4ExpForConditionalGeneration",
        vocabulary=QWEN,
        config={"text_config": TEXT | NGRAMS, "vision_config": QWEN3_TOWER} | IMAGE_TOKENS,
        edit=spell_as_published,
        vision=QWEN3_IMAGE,
    ),
]
