"""LangSmith's runs, as its API, its SDKs and its bulk export give them: flat or nested, in a list or one a line."""

from collections.abc import Callable, Iterator

from ctxmw.cli.errors import WRONG_SHAPE, at
from ctxmw.cli.readers import traces, wrapped
from ctxmw.cli.readers.fields import Json, decoded, find
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.readers.spending import spent
from ctxmw.cli.transcript import Transcript
from ctxmw.engine.effects import Usage


def is_log(file: JsonFile) -> bool:
    return any("run_type" in run for run in _runs_in(file.values))


def conversations(file: JsonFile) -> dict[str, Callable[[], Transcript]]:
    runs: dict[object, Json] = {}
    for run in _runs_in(file.values):  # a run's start and its end can be two records
        runs.setdefault(str(find(run, "id", "runId") or id(run)), {}).update(run)
    with at("a run", *WRONG_SHAPE):
        calls = [_call(key, run) for key, run in runs.items() if run.get("run_type") == "llm" and not run.get("error")]
        # An export of root runs has no model calls, but an agent's output is its whole conversation.
        calls = calls or [
            _call(key, run)._replace(input=output, output=None)
            for key, run in runs.items()
            if not run.get("parent_run_id") and any(wrapped.lists_in(output := decoded(run.get("outputs")), "."))
        ]
    return traces.conversations("LangSmith trace", calls)


def _runs_in(value: object) -> Iterator[Json]:
    for each in traces.objects_in(value, ("runs", "child_runs", "traces")):
        if ("run_type" in each and "inputs" in each) or ("operation" in each and "id" in each):
            yield each


def _call(key: object, run: Json) -> traces.TracedCall:
    extra = decoded(run.get("extra"))
    settings = {
        "model": find(extra, "metadata.lsModelName", "invocationParams.model"),
        "tools": find(extra, "invocationParams.tools"),
    }
    names = ("promptTokens", "promptTokenDetails.cacheRead", "completionTokens", "promptTokenDetails.cacheCreation")
    size, cached, output, written = (int(find(run, name) or 0) for name in names)
    recorded = spent(Usage(size, cached, output, written), run.get("total_cost"))
    return traces.TracedCall(
        str(key),
        str(run.get("trace_id") or key),
        run.get("start_time"),
        run.get("inputs"),
        run.get("outputs"),
        settings,
        recorded,
    )
