"""The options that every entry point takes, defined and checked once."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Literal, ParamSpec, TypedDict, TypeVar, get_args

from ctxmw.engine.events import Event
from ctxmw.engine.message import Call
from ctxmw.engine.model import Prices

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
OptionsT = TypeVar("OptionsT", bound="Options")

Economy = Literal["thrifty", "cautious", "off"]
Tools = Collection[str] | Callable[[Call], object]
"""Tool names, or a function that says whether a call, with its `name` and `arguments`, is one of those meant."""
SMALLEST_LIMIT = 1_000


@dataclass(frozen=True, kw_only=True)
class Options:
    context_limit: int | Mapping[str, int] | None = None
    """The model's limit in tokens, or limits by model id. By default it is looked up."""
    economy: Economy = "thrifty"
    """How much is hidden to save money. With "off", only what must go for the request to fit."""
    cap: bool = True
    prune: bool = True
    compact: bool = True
    recall: bool = True
    """Whether the model may be given the `recall` tool. Without it nothing is hidden to save money."""
    protected_tools: Tools = ()
    """Tools whose results are never pruned."""
    read_tools: Tools = ()
    """Tools that change nothing, whatever their calls look like. A turn that has only read keeps its results."""
    write_tools: Tools = ()
    """Tools that change something, so that what was read before may go, and their calls stay longest in the ledger."""
    defer_tools: bool | None = None
    """Whether a tool's definition is sent only once it is needed. By default, if they are too large or too many."""
    keep_tools: Collection[str] = ()
    """The names of tools that are never deferred."""
    pinned: Collection[str] = ()
    """Text that every request shows word for word."""
    is_injected: Callable[[Any], bool] | None = None
    """Given a host's user-role message: did the application write it, rather than the user?"""
    summary_instructions: str = ""
    summary_model: Any = None
    """Another model for summaries, in the host's own form."""
    before_compaction: Callable[[Event], str | None] | None = None
    """Called before each summary. Text that it returns is added to the instructions."""
    background: bool = True
    """Whether summaries are written while the agent goes on."""
    prices: Prices | Mapping[str, Prices] | None = None
    cache_breakpoints: bool = True
    """Whether to ask for prompt caching where it is opt-in and the application has not arranged it."""
    embedder: Any = None
    store: str | None = None
    """A SQLAlchemy URL at which plans are kept, in place of the host's storage, which its clients may see."""
    memory: Any = None
    on_event: Callable[[Event], object] | None = None
    usage_events: bool = False
    """Whether each of the agent's own model calls is reported too, as a `usage` event with its tokens and price."""

    def __post_init__(self) -> None:
        for names, is_valid, fix in _RULES:
            for name in names:
                if not is_valid(value := getattr(self, name)):
                    raise ValueError(f"{name}={_shown(value)} is not valid: {fix}.")
        reads, writes = (set(() if callable(tools) else tools) for tools in (self.read_tools, self.write_tools))
        if both := reads & writes:
            raise ValueError(
                f"{min(both)!r} is in both read_tools and write_tools. Take it out of one, or give a function of the "
                "call if it depends on the arguments."
            )


class RunOptions(TypedDict, total=False):
    """The options that one run or request may set for itself, as for a tenant."""

    context_limit: int | Mapping[str, int] | None
    economy: Economy | None
    pinned: Collection[str] | None


def for_model(option: T | Mapping[str, T] | None, model: str) -> T | None:
    """The value of an option that may be given by model id."""
    if not isinstance(option, Mapping):
        return option
    # A key may name the provider too, as "openai:gpt-5" does for LangChain and Agno.
    return option.get(model) or next((option[key] for key in option if key.partition(":")[2] == model), None)


def _shown(value: object) -> str:
    """A client or a table of settings may hold a key, which must not end up in a traceback."""
    items = value.values() if isinstance(value, Mapping) else ()
    is_plain = isinstance(value, str | int | float | list | tuple | Prices) or value is None
    is_table = bool(items) and all(isinstance(item, int | float | Prices) for item in items)
    return repr(value) if is_plain or is_table else f"<{type(value).__name__}>"


def taking(make: Callable[P, OptionsT]) -> Callable[[Callable[[T, OptionsT], R]], Callable[Concatenate[T, P], R]]:
    """Make a decorator like `takes_options` below, for `Options` or for a host's subclass with options of its own."""
    known = inspect.signature(make).parameters

    def decorate(function: Callable[[T, OptionsT], R]) -> Callable[Concatenate[T, P], R]:
        @functools.wraps(function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def entry_point(target: T, /, *args: P.args, **options: P.kwargs) -> R:
            if args:
                raise TypeError("ctxmw's options are keywords, such as context_limit=128_000.")
            check_names(options, known)
            return function(target, make(*args, **options))

        del entry_point.__wrapped__
        signature = inspect.signature(function)
        first = next(iter(signature.parameters.values())).replace(kind=inspect.Parameter.POSITIONAL_ONLY)
        vars(entry_point)["__signature__"] = signature.replace(parameters=[first, *known.values()])
        return entry_point

    return decorate


takes_options = taking(Options)
"""Turns `f(target, options)` into `f(target, **keywords)`, which `help` and editors show as `Options` has them."""


def check_names(given: Collection[str], known: Collection[str], owner: str = "ctxmw") -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
            raise TypeError(f"{owner} has no option {name!r}. {hint}")


def with_run_options(options: Options, given: object) -> Options:
    """The options of one run. What it gives as None is left as it is, and its pins follow the bot's own."""
    if not isinstance(given, Mapping):
        raise TypeError(f'A run\'s "ctxmw" must be a dict such as {{"economy": "off"}}, not {type(given).__name__}.')
    check_names(given, RunOptions.__annotations__, "A run of ctxmw")
    checked = replace(options, **{name: value for name, value in given.items() if value is not None})
    return replace(checked, pinned=tuple(dict.fromkeys([*options.pinned, *checked.pinned])))


def _by_model(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    def check(value: Any) -> bool:
        if isinstance(value, Mapping):
            return all(isinstance(model, str) and is_valid(item) for model, item in value.items())
        return value is None or is_valid(value)

    return check


def _are_strings(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str) and all(isinstance(v, str) for v in value)


def _are_prices(value: Any) -> bool:
    if not isinstance(value, Prices):
        return False
    numbers = (value.cache_read, value.cache_write, value.output, value.cache_seconds, value.tier_factor)
    optional = tuple(number for number in (value.tier_tokens, value.usd_per_million) if number is not None)
    return all(isinstance(number, int | float) and number >= 0 for number in numbers + optional)


def _is_plain_function(value: Any) -> bool:
    return value is None or (callable(value) and not inspect.iscoroutinefunction(value))


def _are_tools(value: Any) -> bool:
    if not callable(value):
        return _are_strings(value)
    try:
        inspect.signature(value).bind(None)
    except TypeError:
        return False
    except ValueError:  # some built-in functions have no signature
        pass
    # A LangChain tool given in place of a list of names is callable in some versions, and must not be run.
    return _is_plain_function(value) and not hasattr(value, "invoke")


_RULES: list[tuple[tuple[str, ...], Callable[[Any], bool], str]] = [
    (
        ("context_limit",),
        _by_model(lambda limit: isinstance(limit, int) and limit >= SMALLEST_LIMIT),
        f"give a whole number of tokens from {SMALLEST_LIMIT:,} up, such as 128_000, or a mapping of them by model id",
    ),
    (("economy",), lambda value: value in get_args(Economy), 'choose "thrifty", "cautious" or "off"'),
    (
        ("cap", "prune", "compact", "recall", "background", "cache_breakpoints", "usage_events"),
        lambda value: isinstance(value, bool),
        "give True or False",
    ),
    (
        ("protected_tools", "read_tools", "write_tools"),
        _are_tools,
        'give a list of tool names, such as ["send_email"], or a plain function of one argument, the call',
    ),
    (("defer_tools",), lambda value: isinstance(value, bool | None), "give True, False or None"),
    (("keep_tools",), _are_strings, 'give a list of tool names, such as ["search"]'),
    (("pinned",), _are_strings, "give a list of strings"),
    (("summary_instructions",), lambda value: isinstance(value, str), "give a string"),
    (("is_injected", "before_compaction", "on_event"), _is_plain_function, "give a plain function of one argument"),
    (
        ("prices",),
        _by_model(_are_prices),
        "give ctxmw.Prices with numbers from 0 up, or a mapping of them by model id",
    ),
    (("store",), lambda value: isinstance(value, str | None), 'give a URL such as "sqlite:///ctxmw.db"'),
]
