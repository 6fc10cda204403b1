"""What the application and its framework state about their tools. It comes before any guess."""

from collections.abc import Collection

from msgspec import Struct

from ctxmw.engine.message import Call


class Declarations(Struct, frozen=True):
    write_tools: Collection[str] = ()
    protected_tools: Collection[str] = ()

    def protects(self, call: Call) -> bool:
        return call.name in self.protected_tools


NOTHING_DECLARED = Declarations()
