from ..case import F16_TOLERANCE, SMALL, Case, rope
from .gemma import GEMMA, GEMMA2
from .llama import LLAMA3
from .qwen import QWEN, QWEN3, QWEN35, QWEN35_TEXT

ALL_LINEAR = {"r": 4, "lora_alpha": 3, "target_modules": "all-linear"}

CASES = [
    # The rows of queries and keys are reordered.
    Case(
        name="lora-llama",
        model="LlamaForCausalLM",
        vocabulary=LLAMA3,
        config=SMALL | {"rope_parameters": rope()},
        adapter=ALL_LINEAR,
    ),
    # The queries are scaled.
    Case(
        name="lora-gemma2",
        model="Gemma2ForCausalLM",
        vocabulary=GEMMA,
        config=GEMMA2,
        adapter=ALL_LINEAR,
        tolerance=F16_TOLERANCE,
    ),
    Case(
        name="lora-patterns",
        model="Qwen3ForCausalLM",
        vocabulary=QWEN,
        config=QWEN3,
        adapter=ALL_LINEAR
        | {
            "target_modules": ["q_proj", "v_proj", "down_proj", "embed_tokens", "lm_head"],
            "use_rslora": True,
            "rank_pattern": {"v_proj": 8},
            "alpha_pattern": {"down_proj": 1},
        },
    ),
    # Rows and columns of the value heads are reordered.
    Case(name="lora-qwen3.5", model="Qwen3_5ForCausalLM", vocabulary=QWEN35, config=QWEN35_TEXT, adapter=ALL_LINEAR),
]
