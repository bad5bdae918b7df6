from ..case import F16_TOLERANCE, Case, Model, Output, Tensor, rope
from ..saved import Saved
from ..vocabularies import WordPiece

ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "layer_norm_eps": 1e-3,
}


def add_mean_pooling(saved: Saved, *later_modules: tuple[str, str]) -> None:
    """sentence-transformers' files. A later module is its folder and its class."""
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), *later_modules]
    saved.write_json(
        "modules.json",
        [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for index, (path, kind) in enumerate(modules)
        ],
    )
    saved.write_json("1_Pooling/config.json", {"word_embedding_dimension": 64, "pooling_mode_mean_tokens": True})


def hidden_states(model: Model, ids: Tensor) -> Tensor:
    return model.base_model(input_ids=ids).last_hidden_state


def mean_state(model: Model, ids: Tensor) -> Tensor:
    return hidden_states(model, ids).mean(dim=1)


CASES = [
    Case(
        name="bert",
        model="BertModel",
        vocabulary=WordPiece(),
        config=ENCODER,
        edit=add_mean_pooling,
        output=Output.POOLED,
        forward=mean_state,
        tolerance=F16_TOLERANCE,
    ),
    *(
        Case(
            name=name,
            model=model,
            vocabulary=WordPiece(),
            config=ENCODER,
            output=Output.TOKEN_EMBEDDINGS,
            forward=hidden_states,
            tolerance=F16_TOLERANCE,
        )
        for name, model in [("bert-masked", "BertForMaskedLM"), ("bert-pretraining", "BertForPreTraining")]
    ),
    Case(
        name="nomic-bert",
        model="NomicBertModel",
        vocabulary=WordPiece(),
        config=ENCODER | {"rope_parameters": rope()},
        output=Output.TOKEN_EMBEDDINGS,
    ),
]
