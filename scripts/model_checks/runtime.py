"""llama.cpp's side, through the package llama-cpp-python. A case's process ends soon, so nothing here is freed."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy as np
from llama_cpp import mtmd_cpp as mtmd

from .case import Failed, Output

GGML_TYPE_F32 = 0
# The last tokens go in one at a time, as in generation, which reads the cache and a recurrent layer's state.
SINGLE_STEPS = 3


def require(result: Any, what: str) -> Any:
    if not result:
        raise Failed(f"llama.cpp could not {what}")
    return result


def copy_of(pointer: Any, *shape: int) -> np.ndarray:
    return np.ctypeslib.as_array(require(pointer, "give its output"), shape).copy()


def make_batch(ids: list[int], start: int) -> Any:
    batch = llama.llama_batch_init(len(ids), 0, 1)
    batch.n_tokens = len(ids)
    for index, token in enumerate(ids):
        batch.token[index] = token
        batch.pos[index] = start + index
        batch.n_seq_id[index] = 1
        batch.seq_id[index][0] = 0
        batch.logits[index] = 1
    return batch


class Runtime:
    def __init__(self, gguf: Path, **fields: Any) -> None:
        """`fields` are those of llama_model_params."""
        llama.llama_backend_init()
        options = llama.llama_model_default_params()
        options.n_gpu_layers = 0
        options.use_extra_bufts = False
        set_fields(options, fields)
        self.model = require(llama.llama_model_load_from_file(bytes(gguf), options), "load the model")
        self.vocabulary = llama.llama_model_get_vocab(self.model)

    def tokenize(self, text: str, framed: bool = True) -> list[int]:
        data = text.encode()
        ids = (llama.llama_token * (3 * len(data) + 16))()
        return ids[: llama.llama_tokenize(self.vocabulary, data, len(data), ids, len(ids), framed, True)]

    def ends_generation(self, token: int) -> bool:
        return llama.llama_vocab_is_eog(self.vocabulary, token)

    def chat_template(self) -> str:
        return (llama.llama_model_chat_template(self.model, None) or b"").decode()

    def new_context(self, token_count: int, **fields: Any) -> Any:
        """In F32 throughout. `fields` are those of llama_context_params."""
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = options.n_ubatch = max(token_count, 64)
        options.n_threads = options.n_threads_batch = 1
        options.type_k = options.type_v = GGML_TYPE_F32
        options.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        set_fields(options, fields)
        return require(llama.llama_init_from_model(self.model, options), "make a context")

    def decode(self, context: Any, ids: list[int], start: int = 0) -> None:
        require(llama.llama_decode(context, make_batch(ids, start)) == 0, "decode")

    def encode(self, context: Any, ids: list[int]) -> None:
        require(llama.llama_encode(context, make_batch(ids, 0)) == 0, "encode")

    def reply_logits(self, prompt: list[int], reply: list[int]) -> np.ndarray:
        """Of an encoder-decoder model, whose start token goes before the reply."""
        context = self.new_context(max(len(prompt), len(reply) + 1))
        self.encode(context, prompt)
        return self.logits(context, [llama.llama_model_decoder_start_token(self.model), *reply])

    def rerank_ids(self, query: str, document: str) -> list[int]:
        """The tokens that llama-server's rerank route scores."""
        if template := llama.llama_model_chat_template(self.model, b"rerank"):
            return self.tokenize(template.decode().replace("{query}", query).replace("{document}", document), False)
        vocabulary = self.vocabulary
        start = [llama.llama_vocab_bos(vocabulary)] * llama.llama_vocab_get_add_bos(vocabulary)
        end = [llama.llama_vocab_eos(vocabulary)] * llama.llama_vocab_get_add_eos(vocabulary)
        between = [llama.llama_vocab_sep(vocabulary)] * llama.llama_vocab_get_add_sep(vocabulary)
        return [*start, *self.tokenize(query, False), *end, *between, *self.tokenize(document, False), *end]

    def logits(self, context: Any, ids: list[int]) -> np.ndarray:
        width = llama.llama_vocab_n_tokens(self.vocabulary)
        starts = [0, *range(len(ids) - SINGLE_STEPS, len(ids))]
        rows = []
        for start, end in zip(starts, [*starts[1:], len(ids)], strict=True):
            self.decode(context, ids[start:end], start)
            rows += [copy_of(llama.llama_get_logits_ith(context, index), width) for index in range(end - start)]
        return np.stack(rows)

    def evaluate(self, ids: list[int], output: Output = Output.LOGITS, adapter: Path | None = None) -> np.ndarray:
        pooling = llama.LLAMA_POOLING_TYPE_UNSPECIFIED if output == Output.POOLED else llama.LLAMA_POOLING_TYPE_NONE
        context = self.new_context(len(ids), embeddings=output != Output.LOGITS, pooling_type=pooling)
        if adapter:
            loaded = require(llama.llama_adapter_lora_init(self.model, bytes(adapter)), "load the adapter")
            adapters, scales = (llama.llama_adapter_lora_p_ctypes * 1)(loaded), (ctypes.c_float * 1)(1)
            require(llama.llama_set_adapters_lora(context, adapters, 1, scales) == 0, "apply the adapter")
        if output == Output.LOGITS:
            return self.logits(context, ids)
        (self.decode if llama.llama_model_has_decoder(self.model) else self.encode)(context, ids)
        width = llama.llama_model_n_embd_out(self.model)
        if output == Output.TOKEN_EMBEDDINGS:
            return np.stack([copy_of(llama.llama_get_embeddings_ith(context, i), width) for i in range(len(ids))])
        if llama.llama_pooling_type(context) == llama.LLAMA_POOLING_TYPE_RANK:
            width = llama.llama_model_n_cls_out(self.model)
        return copy_of(llama.llama_get_embeddings_seq(context, 0), 1, width)

    def embed_image(self, projector: Path, image: np.ndarray, fields: Mapping[str, Any]) -> np.ndarray:
        """A row for each image token, of every tile in turn."""
        pixels = image.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        return self.embed_media(projector, mtmd.mtmd_bitmap_init(image.shape[1], image.shape[0], pixels), fields)

    def embed_audio(self, projector: Path, clip: np.ndarray) -> np.ndarray:
        samples = clip.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
        return self.embed_media(projector, mtmd.mtmd_bitmap_init_from_audio(len(clip), samples), {})

    def embed_media(self, projector: Path, bitmap: Any, fields: Mapping[str, Any]) -> np.ndarray:
        options = mtmd.mtmd_context_params_default()
        options.use_gpu = options.warmup = False
        options.n_threads = 1
        options.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        set_fields(options, fields)
        context = require(mtmd.mtmd_init_from_file(bytes(projector), self.model, options), "load the projector")

        bitmaps = (mtmd.mtmd_bitmap_p_ctypes * 1)(bitmap)
        marker = mtmd.mtmd_default_marker()
        prompt = mtmd.mtmd_input_text(text=marker, text_len=len(marker), add_special=False, parse_special=True)
        chunks = mtmd.mtmd_input_chunks_init()
        require(mtmd.mtmd_tokenize(context, chunks, ctypes.byref(prompt), bitmaps, 1) == 0, "prepare the media")

        width = llama.llama_model_n_embd_inp(self.model)
        rows = []
        for index in range(mtmd.mtmd_input_chunks_size(chunks)):
            chunk = mtmd.mtmd_input_chunks_get(chunks, index)
            if mtmd.mtmd_input_chunk_get_type(chunk) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                require(mtmd.mtmd_encode_chunk(context, chunk) == 0, "encode the media")
                count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
                rows.append(copy_of(mtmd.mtmd_get_output_embd(context), count, width))
        return np.concatenate(rows)


def set_fields(structure: Any, fields: Mapping[str, Any]) -> None:
    for name, value in fields.items():
        # ctypes would take a misspelled name as a new attribute.
        getattr(structure, name)
        setattr(structure, name, value)
