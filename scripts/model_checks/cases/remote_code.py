"""Models that were published with their own code. A sibling in transformers stands in for what it can."""

from ..case import SMALL, Case, Output, Vision
from ..saved import Saved
from ..vocabularies import VOCABULARY_SIZE, WordPiece
from .deepseek import DEEPSEEK
from .nemotron import DENSE, NEMOTRON

HIDDEN = 64
TOWER_WIDTH = 16
OCR_TEXT = SMALL | {
    "num_key_value_heads": 4,
    "n_routed_experts": 6,
    "n_shared_experts": 2,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "routed_scaling_factor": 1.7,
}
OCR_TOWER = {
    "sam_config": {
        "hidden_size": TOWER_WIDTH,
        "num_attention_heads": 1,
        "mlp_dim": 4 * TOWER_WIDTH,
        "output_channels": 8,
        "downsample_channels": [12, TOWER_WIDTH],
    },
    "encoder_config": {
        "hidden_size": TOWER_WIDTH,
        "intermediate_size": 4 * TOWER_WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    },
}


def add_biased(saved: Saved, module: str, *shape: int) -> None:
    saved.add(f"{module}.weight", *shape)
    saved.add(f"{module}.bias", shape[0])


def add_radio_tower(saved: Saved) -> None:
    saved.rename("^", "language_model.")
    saved.config = {
        "architectures": ["NemotronH_Nano_VL_V2"],
        "model_type": "NemotronH_Nano_VL_V2",
        "llm_config": saved.config,
        "vision_config": {"hidden_size": TOWER_WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2},
        "force_image_size": 64,
        "projector_hidden_size": 48,
    }
    saved.write_json("preprocessor_config.json", {})
    tower = "vision_model.radio_model.model"
    saved.add(f"{tower}.patch_generator.cls_token.token", 3, TOWER_WIDTH)
    saved.add(f"{tower}.patch_generator.pos_embed", 1, 49, TOWER_WIDTH)
    saved.add(f"{tower}.patch_generator.embedder.weight", TOWER_WIDTH, 3 * 16 * 16)
    for index in range(2):
        block = f"{tower}.blocks.{index}"
        add_biased(saved, f"{block}.norm1", TOWER_WIDTH)
        add_biased(saved, f"{block}.norm2", TOWER_WIDTH)
        add_biased(saved, f"{block}.attn.qkv", 3 * TOWER_WIDTH, TOWER_WIDTH)
        add_biased(saved, f"{block}.attn.proj", TOWER_WIDTH, TOWER_WIDTH)
        add_biased(saved, f"{block}.mlp.fc1", 4 * TOWER_WIDTH, TOWER_WIDTH)
        add_biased(saved, f"{block}.mlp.fc2", TOWER_WIDTH, 4 * TOWER_WIDTH)
    saved.add("mlp1.0.weight", 4 * TOWER_WIDTH)
    saved.add("mlp1.1.weight", 48, 4 * TOWER_WIDTH)
    saved.add("mlp1.3.weight", HIDDEN, 48)


def as_deepseek_ocr(saved: Saved) -> None:
    """Unlimited-OCR is DeepSeek-OCR with a window that spares the prompt, and its tensors have the same names."""
    saved.add("model.vision_model.embeddings.patch_embedding.weight", TOWER_WIDTH, 3, 14, 14)  # stored, but unused
    clip = {"width": TOWER_WIDTH, "layers": 2, "heads": 2, "image_size": 224, "patch_size": 14}
    sam = {"width": TOWER_WIDTH, "layers": 12, "heads": 1}
    saved.config = OCR_TEXT | {
        "architectures": ["DeepseekOCRForCausalLM"],
        "vocab_size": VOCABULARY_SIZE,
        "use_mla": False,
        "first_k_dense_replace": 1,
        "vision_config": {"image_size": 1024, "width": {"clip-l-14-224": clip, "sam_vit_b": sam}},
    }


def write_nomic_experts(saved: Saved) -> None:
    saved.config = {
        "architectures": ["NomicBertModel"],
        "vocab_size": VOCABULARY_SIZE,
        "n_embd": HIDDEN,
        "n_inner": 96,
        "n_head": 4,
        "n_layer": 2,
        "activation_function": "gelu",
        "moe_every_n_layers": 2,
        "num_experts": 4,
        "moe_top_k": 2,
    }
    saved.add("embeddings.word_embeddings.weight", VOCABULARY_SIZE, HIDDEN)
    saved.add("embeddings.token_type_embeddings.weight", 2, HIDDEN)
    add_biased(saved, "emb_ln", HIDDEN)
    for layer in ("encoder.layers.0", "encoder.layers.1"):
        saved.add(f"{layer}.attn.Wqkv.weight", 3 * HIDDEN, HIDDEN)
        saved.add(f"{layer}.attn.out_proj.weight", HIDDEN, HIDDEN)
        add_biased(saved, f"{layer}.norm1", HIDDEN)
        add_biased(saved, f"{layer}.norm2", HIDDEN)
    saved.add("encoder.layers.0.mlp.fc1.weight", 96, HIDDEN)
    saved.add("encoder.layers.0.mlp.fc2.weight", HIDDEN, 96)
    saved.add("encoder.layers.1.mlp.router.layer.weight", 4, HIDDEN)
    saved.add("encoder.layers.1.mlp.experts.mlp.w1", 4 * 96, HIDDEN)
    saved.add("encoder.layers.1.mlp.experts.mlp.w2", 4 * 96, HIDDEN)


CASES = [
    Case(
        name="nemotron-nano-vl",
        model="NemotronHForCausalLM",
        vocabulary=NEMOTRON,
        config=DENSE,
        edit=add_radio_tower,
        vision=Vision(processor=None, width=64, height=64, compared=False),
    ),
    Case(
        name="deepseek-ocr",
        model="UnlimitedOcrForConditionalGeneration",
        vocabulary=DEEPSEEK,
        config={"text_config": OCR_TEXT, "vision_config": OCR_TOWER},
        edit=as_deepseek_ocr,
        vision=Vision(
            processor="UnlimitedOcrImageProcessor",
            options={"crop_to_patches": False},
            width=1024,
            height=1024,
            # The overview: 16 lines of 16 tokens and a line's end, and a separator.
            rows=slice(-(16 * 17 + 1), None),
        ),
    ),
    Case(
        name="nomic-bert-moe",
        vocabulary=WordPiece(),
        edit=write_nomic_experts,
        output=Output.TOKEN_EMBEDDINGS,
        compared=False,
    ),
]
