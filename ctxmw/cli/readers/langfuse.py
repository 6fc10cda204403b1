"""Langfuse's observations, as a trace's download, its API and its batch exports give them."""

from collections.abc import Callable, Iterator

from ctxmw.cli.errors import WRONG_SHAPE, at
from ctxmw.cli.readers import traces
from ctxmw.cli.readers.fields import Json, decoded, find
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.readers.spending import spent, spent_on
from ctxmw.cli.transcript import Spent, Transcript
from ctxmw.engine.effects import Usage

_OTHER_TYPES = ("SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")


def is_log(file: JsonFile) -> bool:
    return any(_type_of(each) == "GENERATION" for each in _generations_in(file.values))


def conversations(file: JsonFile) -> dict[str, Callable[[], Transcript]]:
    generations: dict[str, Json] = {}
    for each in _generations_in(file.values):  # a download lists each twice, once without its input and output
        generations.setdefault(str(each.get("id") or id(each)), {}).update(filter(_has_value, each.items()))
    with at("an observation", *WRONG_SHAPE):
        calls = [_call(key, each) for key, each in generations.items() if each.get("level") != "ERROR"]
    return traces.conversations("Langfuse trace", calls)


def _generations_in(value: object) -> Iterator[Json]:
    for each in traces.objects_in(value, ("observations", "trace", "traces", "data")):
        # One of a damaged or new type is a model call too if it names a model.
        is_like_one = _type_of(each) not in _OTHER_TYPES and find(each, "startTime") and _model_of(each)
        if _type_of(each) == "GENERATION" or is_like_one:
            yield each


def _type_of(observation: Json) -> str:
    return str(observation.get("type")).upper()


def _model_of(observation: Json) -> object:
    return find(observation, "model", "providedModelName")


def _has_value(field: tuple[str, object]) -> bool:
    return field[1] is not None


def _call(key: str, generation: Json) -> traces.TracedCall:
    trace, started = str(find(generation, "traceId") or key), find(generation, "startTime")
    settings = {"model": _model_of(generation)}
    return traces.TracedCall(
        key, trace, started, generation.get("input"), generation.get("output"), settings, _spent(generation)
    )


def _spent(generation: Json) -> Spent | None:
    """Langfuse adds up every count with "input" in its name, and likewise "output"."""
    usd = find(generation, "costDetails.total", "totalCost", "calculatedTotalCost")
    if not (counts := decoded(find(generation, "usageDetails"))):
        older = spent_on(generation)
        return older and spent(older.usage, usd)

    def total(*words: str) -> int:
        return sum(int(count or 0) for name, count in counts.items() if any(word in name for word in words))

    # Some integrations leave the cached tokens in "input" as well, which their own total gives away.
    size, output = total("input"), total("output")
    size = min(size, total("total") - output) if total("total") > output else size
    return spent(Usage(size, total("cache_read", "cached"), output, total("cache_creation")), usd)
