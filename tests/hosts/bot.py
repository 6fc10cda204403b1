"""What the conformance suite needs of a host."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import ClassVar

from ctxmw.testing import FakeProvider
from tests.hosts.process import finish_background_work, forget_everything, on_the_loop

APIS = ("chat", "responses", "messages")
MODES = ("sync", "async", "stream", "astream")


@dataclass(eq=False)
class Bot(ABC):
    """A bot as a user of one host would write it, talking to the fake provider. It never retries a request.

    Messages go in and out as `ctxmw.testing.Message`, without the system prompt, one for each tool result.
    """

    name: ClassVar[str]
    apis: ClassVar[Sequence[str]] = APIS
    keeps_plan: ClassVar[bool] = True
    """The host's own storage carries the plan. If not, a restart needs `store=`."""
    is_agent: ClassVar[bool] = False
    """The host runs the tools and owns the storage, so ctxmw can add `recall` and save a plan between turns."""
    has_handle: ClassVar[bool] = True
    """`conversation` is implemented."""
    redacts: ClassVar[Sequence[str]] = ()
    """Which of "before" and "after" ctxmw a redactor can be put."""

    provider: FakeProvider
    api: str = "chat"
    mode: str = "sync"
    _: KW_ONLY
    tools: Sequence[Callable] = ()
    """Plain typed functions with docstrings. The bot runs them, and `recall`, until the model answers in words."""
    binds_find_tools: bool = False
    """For a host that binds its own tools: whether `find_tools_tool()` is among them."""
    system: str = "You are a careful assistant."
    options: dict | None = field(default_factory=dict)
    """ctxmw's keywords, or None to run without it. `summary_model` is a model id: see `ctxmw_options`."""
    model: str = "test-model"
    max_tokens: int | None = None
    """Where the API demands one, None stands for 500."""
    chained: bool = False
    """On Responses, ask the host to send `previous_response_id` in place of the history."""
    conversation_id: str | None = "c1"
    """With None the bot has no storage and no id, and passes its history as a list."""
    database: Path | None = None
    """A SQLite file for the history, where the host has such storage. Otherwise it is kept in memory."""
    redact: tuple[str, Callable[[str], str]] | None = None
    """A side from `redacts`, and what it does to the text of each outgoing message."""

    def __post_init__(self):
        self.received = []
        """Every reply, chunk and event that the host gave the application."""
        self.open_storage()
        self.build()

    @abstractmethod
    def open_storage(self):
        """Make what outlives a restart."""

    @abstractmethod
    def build(self):
        """Make the agent, anew each time."""

    @abstractmethod
    def make_model(self, model_id):
        """A model in the form that `summary_model` takes."""

    @abstractmethod
    def turn(self, text, images):
        """Run one turn in a sync mode. Returns all the text that the caller received, or raises what it met."""

    @abstractmethod
    async def aturn(self, text, images):
        """The same in an async mode."""

    @abstractmethod
    def history(self):
        """The stored messages."""

    @abstractmethod
    def add(self, messages):
        """Store messages as if they came from earlier turns."""

    @abstractmethod
    def edit(self, index, text):
        """Change the text of a stored user message or tool result."""

    @abstractmethod
    def delete(self, start, stop=None):
        """Remove `history()[start:stop]` from storage."""

    @abstractmethod
    def with_image(self, text, png):
        """What a tool returns to show the model an image."""

    def conversation(self):
        """The `ctxmw.Conversation` handle."""
        raise NotImplementedError

    def stored_plan(self):
        """The newest plan in the host's storage, as the very dict that will be read back or a copy. See `set_plan`."""
        raise NotImplementedError

    def set_plan(self, value):
        """Overwrite the newest stored plan. Needed, like `stored_plan`, only if the host `keeps_plan`."""
        raise NotImplementedError

    def ask(self, text, *, images=(), wait=True):
        """One turn; `images` are PNG bytes. With `wait`, the user then takes longer than any background summary."""
        answer = on_the_loop(self.aturn(text, images)) if self.is_async else self.turn(text, images)
        if wait:
            finish_background_work()
        return answer

    def restart(self):
        """Lose everything but the storage."""
        finish_background_work()
        forget_everything()
        self.build()

    def on_demand(self, method, *arguments):
        """Call a method of the handle, or in an async mode its twin."""
        handle = self.conversation()
        if self.is_async:
            return on_the_loop(getattr(handle, f"a{method}")(*arguments))
        return getattr(handle, method)(*arguments)

    def ctxmw_options(self):
        name = self.options.get("summary_model")
        return {**self.options, "summary_model": self.make_model(name)} if isinstance(name, str) else self.options

    @property
    def is_async(self):
        return self.mode in ("async", "astream")

    @property
    def streams(self):
        return self.mode in ("stream", "astream")

    @property
    def allowance(self):
        return self.max_tokens or (500 if self.api == "messages" else None)
