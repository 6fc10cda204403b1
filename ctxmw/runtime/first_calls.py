"""If a first call passed only without our cache fields or tools, new conversations start without them too."""

from msgspec.structs import replace

from ctxmw.engine.config import CallConfig
from ctxmw.engine.plan import Plan, Withheld

_MOST_TARGETS = 256


class FirstCalls:
    """A rejection later in a conversation may be due to what it holds, so that stays with the conversation."""

    def __init__(self) -> None:
        self._withheld: dict[tuple[str, str], Withheld] = {}

    def start(self, plan: Plan, config: CallConfig, credentials: str) -> Plan:
        known = None if plan.totals.calls else self._withheld.get((config.model, credentials))
        return replace(plan, withheld={config.model: known}) if known else plan

    def record(self, plan: Plan, config: CallConfig, credentials: str) -> None:
        if plan.totals.calls != 1:
            return
        self._withheld.pop((config.model, credentials), None)
        if (known := plan.withheld.get(config.model)) and known.calls.keys() <= {"cache", "tools"}:
            if len(self._withheld) >= _MOST_TARGETS:
                self._withheld.clear()
            self._withheld[config.model, credentials] = known
