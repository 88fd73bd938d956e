"""The shapes of requests and answers, as the OpenAPI document gives them."""

from functools import lru_cache, reduce
from operator import or_
from typing import Annotated, Any, Literal, get_args, get_origin
from urllib.parse import parse_qsl

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationError,
    create_model,
)
from typing_extensions import NotRequired, get_type_hints

from covey_core.errors import BadInput
from covey_server.deployments.policies import Expected
from covey_server.storage.records import Change
from covey_tasks import TASK_KINDS, Task
from covey_tasks.answers import Missing
from covey_tasks.voting import Options


class Strict(BaseModel):
    """What a caller sends. A misspelt field is refused, so that it does not quietly do nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Error(BaseModel):
    error: str = Field(description="What went wrong, why, and what to do.")
    code: str = Field(description="A stable name for programs.")


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error} for status in sorted({400, 401, 413, 503, *statuses})}


class PredictQuery(BaseModel):
    mode: Literal["all", "early", "cascade"] | None = Field(
        None,
        description="`early` stops once the label is certain; `cascade` asks more only on doubt.",
    )
    timeout_ms: float | None = Field(
        None, ge=1, le=600_000, description="Answer from the members that have replied by then."
    )
    top: int | None = Field(None, ge=1, description="Also list this many likeliest classes.")
    explain: bool = Field(False, description="Also give each member's own vote.")
    coverage: float | None = Field(
        None, gt=0, lt=1, description="Add a label set, or set the interval, with this coverage."
    )
    summary: bool = Field(False, description="Also give the answer in words, to show to people.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="Only boxes of this confidence or more; 0.25 by default."
    )
    min_voters: int = Field(1, ge=1, description="Only boxes that so many members saw.")
    keep: bool = Field(True, description="If false, the history does not keep this answer.")


@lru_cache(maxsize=256)
def options_of(query: bytes) -> Options:
    try:
        given = PredictQuery.model_validate(dict(parse_qsl(query.decode("latin-1"))))
    except ValidationError as error:
        raise BadInput(explain_invalid(error.errors()), "bad_query") from error
    timeout = given.timeout_ms and given.timeout_ms / 1000
    return Options(timeout=timeout, **given.model_dump(exclude={"timeout_ms"}))


class _Voted(BaseModel):
    generation: int
    voters: list[str]
    missing: list[Missing]
    degraded: bool
    votes: list[dict[str, Any]] | None = None
    similar: list[dict[str, Any]] | None = Field(
        None,
        description="With `explain`, for the admin: the pool's samples most like the input, each "
        "with `sample`, `file`, `label` and `similarity`. Null if no voter gives features.",
    )
    windows: list[dict[str, Any]] | None = Field(
        None, description="For a sound: each window's `start` and `end` in seconds, and its answer."
    )
    summary: dict[str, Any] | None = None
    warnings: list[str] | None = Field(None, description="What the query held in vain.")
    id: str | None = Field(None, description="With --history; null if the answer is not kept.")


def _answer_model(task: type[Task]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, hint in get_type_hints(task.answer_type, include_extras=True).items():
        origin: object = get_origin(hint)
        if origin is NotRequired:
            fields[name] = get_args(hint)[0] | None, None
        elif origin is Annotated:
            plain, description = get_args(hint)
            fields[name] = plain, Field(description=description)
        else:
            fields[name] = hint, ...
    return create_model(task.answer_name, __base__=_Voted, **fields)


ANSWER: Any = reduce(or_, map(_answer_model, TASK_KINDS.values()))
BATCH: Any = create_model(
    "Batch", results=(list[ANSWER | Error], ...), warnings=(list[str] | None, None)
)


class Voter(BaseModel):
    name: str
    sha256: str
    devices: list[str]


class Stage(BaseModel):
    member: str
    threshold: float | None = Field(
        description="The lead above which it answers; the last has none."
    )
    settles: float = Field(description="The share of the pool's samples that it answers.")


class Precision(BaseModel):
    asked: float
    threshold: float | None = Field(description="The least confidence of a sure answer.")
    share: float = Field(description="Of the pool's samples that reach it.")
    more_labels: int | None = Field(description="If none do: about how many more are needed.")
    text: str


class Times(BaseModel):
    members_ms: dict[str, float] = Field(description="For one input, on the devices.")
    measured: list[str] = Field(description="Members that a device holds. The rest are estimated.")
    ensemble_ms: float = Field(description="All members' work for the average input.")


class _Quality(BaseModel):
    model_config = ConfigDict(extra="allow")  # each task adds its own figures

    method: str
    k: int
    validation_accuracy: float | None
    quality: str | None = Field(description="The task's own figure, in words.")
    stages: list[Stage] | None = Field(description="Of a cascade, in asking order.")
    precision: Precision | None
    warnings: list[str]


class Ensemble(_Quality):
    generation: int
    members: list[Voter]
    degraded: bool
    reason: str
    pool: str
    task: dict[str, Any]
    input: dict[str, Any]
    mode: str = Field(description="That of a request which names none.")
    times: Times | None = Field(None, description="With `?times=true`.")
    front: list[dict[str, Any]] | None = None


class Proposed(BaseModel):
    name: str
    ready: bool


class Preview(_Quality):
    members: list[Proposed]


class Expectation(BaseModel):
    """What the admin saw. If that no longer holds, the call is refused, so a repeat is harmless."""

    generation: StrictInt | None = None
    policy: StrictInt | None = Field(None, description="The id that the dashboard was given.")

    def expected(self) -> Expected:
        return Expected(self.generation, self.policy)


class _Change(Strict):
    """What is left out stays as it is."""

    k: StrictInt | Literal["auto"] | None = None
    method: Annotated[str, Field(max_length=40)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    standbys: Annotated[int, Field(ge=0, le=1000)] | None = None
    tolerance: Annotated[float, Field(ge=0, le=1)] | None = None
    max_latency_ms: Annotated[float, Field(ge=0, le=1e7, description="0 lifts it.")] | None = None
    precision: Annotated[float, Field(ge=0, lt=1, description="0 lifts it.")] | None = None

    def change(self) -> Change:
        return Change(**self.model_dump(include=set(Change.__struct_fields__)))


class Reselection(_Change, Expectation):
    take_up: StrictBool = Field(False, description="Serve the pool folder even if rolled back.")


class UploadQuery(_Change):
    k: int | Literal["auto"] | None = None


class Scoring(BaseModel):
    state: Literal["scoring", "shipping", "done", "failed"]
    done: int
    total: int
    warnings: list[str]
    error: str | None = None
    ensemble: Ensemble | None = None


class Loading(BaseModel):
    member: str
    phase: Literal["downloading", "warming"]
    received: int
    size: int


class Device(BaseModel):
    id: str
    name: str
    state: str
    member: str | None
    members: dict[str, str] = Field(description="By pool.")
    further_members: dict[str, list[str]] = Field(
        description="Those in its further slots, by pool."
    )
    slots: int | None
    voting_for: list[str] = Field(description="The pools in whose ensembles it has a seat.")
    free_memory_mb: int | None
    loading: Loading | None
    problem: str | None
    latency_ms: float | None
    inference_ms: float | None
    provider: str | None
    last_seen: float | None = Field(description="Unix time.")
    version: str | None
    hardware: dict[str, str]


class TokenRequest(Strict):
    ttl_seconds: float = Field(86_400, ge=0, le=1e10, description="0 never expires.")


class TokenState(BaseModel):
    id: str
    state: Literal["valid", "expired", "revoked"]
    created: float
    expires: float | None


class Token(TokenState):
    model_config = ConfigDict(extra="allow")

    token: str
    install: str = Field(description="The line that installs the agent and joins.")
    addresses: list[str]
    warnings: list[str]


class Health(BaseModel):
    status: str


def explain_invalid(problems: list[Any]) -> str:
    """Pydantic's findings, in one sentence for each field."""
    found: dict[str, list[str]] = {}
    for problem in problems[:6]:
        where = [str(part)[:40] for part in problem["loc"] if part not in ("body", "query")]
        name = "The body" if not where or problem["type"] == "json_invalid" else where[0]
        found.setdefault(name, []).append(problem["msg"])
    return " ".join(f"{name}: {', or '.join(messages)}." for name, messages in found.items())
