"""How a `Conversation` gets a framework's next request: it starts a run, and stops it at the model call."""

from typing import Any

from ctxmw.runtime.host import Host
from ctxmw.runtime.manager import Manager


class Probe(BaseException):
    """Carries the request out of the run. No retry or fallback catches it."""

    def __init__(self, manager: Manager, host: Host[Any]) -> None:
        self.manager, self.host = manager, host
