"""The memory that ctxmw keeps alive in this process."""

import gc
import logging
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType

_SHARED = (type, ModuleType, FunctionType, logging.Logger)
"""Everything in the process can be reached through these."""


def held_bytes(*, apart_from: object = None) -> int:
    """The size of all that can be reached from ctxmw's modules, whichever cache it is in."""
    seen: set[int] = set()
    _size([apart_from], seen)
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("ctxmw.") and ".testing" not in name]
    return _size((value for module in modules for name, value in vars(module).items() if name[:2] != "__"), seen)


def _size(roots: Iterable[object], seen: set[int]) -> int:
    total, pending = 0, list(roots)
    while pending:
        item = pending.pop()
        if id(item) not in seen and not issubclass(type(item), _SHARED):
            seen.add(id(item))
            total += sys.getsizeof(item)
            pending += gc.get_referents(item)
            if type(item) is dict:
                pending += item  # the collector skips keys that are strings
    return total
