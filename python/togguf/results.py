"""What the functions return. A field is the member of that name in the command's `--json`.

Paths are strings, since one may be a URL. Shapes are in PyTorch's order.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["passed", "skipped", "failed"]


@dataclass(frozen=True)
class Notice:
    code: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Report:
    json: dict[str, Any] = field(repr=False, compare=False)  # all that the command would print


@dataclass(frozen=True, kw_only=True)
class RunReport(Report):
    seconds: float
    bytes_read: int
    bytes_written: int
    bytes_resumed: int  # found on disk from an earlier run


@dataclass(frozen=True, kw_only=True)
class Tensor:
    name: str
    shape: list[int]
    type: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class OutputFile:
    path: str
    type: str
    bytes: int
    oldest_llama_cpp: int | None = None
    waiting: bool = False  # for the other parts, before it takes an older split's name
    tensors: list[Tensor] = field(default_factory=list, repr=False)  # of a dry run


@dataclass(frozen=True, kw_only=True)
class PartShare:
    part: int
    outputs: list[str]
    shards: list[str]
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True, kw_only=True)
class ConvertReport(RunReport):
    outputs: list[OutputFile]  # of this part
    notices: list[Notice]
    dry_run: bool
    part: int
    parts: list[PartShare]
    peak_memory: int  # of the whole process, as is planned_memory
    planned_memory: int | None = None  # of a dry run
    fitted_rules: list[str] = field(default_factory=list)
    threads: int | None = None  # this and the rest, of a real run
    reader: str | None = None
    io_uring: bool | None = None
    limit: str | None = None


@dataclass(frozen=True, kw_only=True)
class CreatedLayer:
    kind: str
    path: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class CreateReport(RunReport):
    name: str
    manifest: str
    layers: list[CreatedLayer]
    chat_format: str  # the one that was supplied, if any
    ollama_version: str
    notices: list[Notice]


@dataclass(frozen=True, kw_only=True)
class Check:
    name: str
    status: Status
    detail: str
    code: str


@dataclass(frozen=True, kw_only=True)
class VerifiedLayer:
    status: Status
    checks: list[Check]


@dataclass(frozen=True, kw_only=True)
class RuntimeAttempt:
    runtime: str
    parses: Status
    loads: Status
    runs: Status


@dataclass(frozen=True, kw_only=True)
class TokenRates:
    prefill: float
    decode: float


@dataclass(frozen=True, kw_only=True)
class ComparedTensor:
    name: str
    type: str
    status: Status
    cause: str
    error: float | None  # None where the weights hold NaN
    limit: float | None
    expert_errors: list[float | None]
    failed_experts: list[int]


@dataclass(frozen=True, kw_only=True)
class VerifiedFile:
    file: str
    failed: bool
    verdict: str
    layers: dict[str, VerifiedLayer]
    runtimes: list[RuntimeAttempt]
    notices: list[Notice]
    tokens_per_second: TokenRates | None = None
    tensors: list[ComparedTensor] = field(default_factory=list, repr=False)


@dataclass(frozen=True, kw_only=True)
class VerifyReport(RunReport):
    failed: bool
    files: list[VerifiedFile]

    def __bool__(self) -> bool:
        """So that `assert togguf.verify(...)` can fail."""
        return not self.failed


@dataclass(frozen=True, kw_only=True)
class SpecialToken:
    id: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Tokenizer:
    model: str
    pre: str
    tokens: int
    special_tokens: dict[str, SpecialToken]


@dataclass(frozen=True, kw_only=True)
class Role:
    parameters: int
    bytes: int
    bits_per_weight: float | None
    types: list[str]


@dataclass(frozen=True, kw_only=True)
class InspectedTensor(Tensor):
    role: str


@dataclass(frozen=True, kw_only=True)
class Inspection(Report):
    path: str
    format: str
    files: list[str]
    bytes: int
    architecture: str
    name: str | None
    file_type: str | None
    parameters: int
    bits_per_weight: float | None
    tokenizer: Tokenizer | None
    roles: dict[str, Role]
    notices: list[Notice]
    chat_template: str | None = field(repr=False)
    metadata: dict[str, Any] = field(repr=False)
    tensors: list[InspectedTensor] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Runtime:
    program: str
    gpus: list[str]


@dataclass(frozen=True, kw_only=True)
class CalibratedTensor:
    name: str
    columns: int
    matrices: int
    moments: Literal["none", "pooled", "each"]
    same_input_as: str | None = None
    expert_tokens: list[int] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CalibrateReport(RunReport):
    output: str
    bytes: int
    model_bytes: int
    work_bytes: int
    dry_run: bool
    part: int
    parts: int
    chunks: int
    tokens: int
    chunks_resumed: int
    batch_tokens: int
    planned_memory: int
    peak_memory: int
    gpu_layers: int
    notices: list[Notice]
    tensors: list[CalibratedTensor] = field(repr=False)
    runtime: Runtime | None = None  # of a real run


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """KL divergence from the reference, in nats a token. None where a model gave NaN."""

    mean: float | None
    error: float | None  # of the mean
    median: float | None
    percentile_99: float | None
    largest: float | None
    worst_chunk: int
    chunks: list[float | None] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ScoredModel:
    path: str
    type: str
    bytes: int
    bits_per_weight: float
    perplexity: float | None


@dataclass(frozen=True, kw_only=True)
class ScoredFile(ScoredModel):
    divergence: Divergence
    top_token_agreement: float


@dataclass(frozen=True, kw_only=True)
class ScoreReport(RunReport):
    reference: ScoredModel
    files: list[ScoredFile]
    chunks: int
    chunk_tokens: int
    scored_tokens: int
    logits_reused: bool
    runtime: Runtime
    notices: list[Notice]
