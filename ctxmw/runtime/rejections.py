"""What one conversation's rejections teach the others, so that not each of them pays for the same one."""

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.context import Context
from ctxmw.engine.plan import Calibration, Plan, Withheld


class Rejections(Struct):
    """Of one model under one set of credentials, since two deployments of a model can differ."""

    model: str
    calibration: Calibration | None = None
    """With a limit that the provider stated. A guessed one may be the fault of one conversation, so it stays there."""
    withheld: Withheld | None = None
    """From a conversation's first call. A later rejection may be due to what that conversation holds."""
    most_tools: int = 0

    def added_to(self, plan: Plan) -> Plan:
        if self.withheld and not plan.totals.calls:
            plan = replace(plan, withheld={self.model: self.withheld})
        shared, own = self.calibration, plan.calibrations.get(self.model)
        if not shared or (own and own.learned_at >= shared.learned_at):
            return plan
        counts = {name: getattr(own, name) for name in ("estimated", "reported", "scale", "weight")} if own else {}
        return replace(plan, calibrations={**plan.calibrations, self.model: replace(shared, **counts)})

    def learn(self, context: Context) -> None:
        """From a call that has been answered."""
        plan = context.plan
        if context.calibration.stated:
            self.calibration = replace(context.calibration, estimated=0, reported=0, scale=1.0, weight=0)
        if plan.totals.calls == 1:
            known = plan.withheld.get(self.model)
            self.withheld = known if known and known.calls.keys() <= {"cache", "tools"} else None
        if plan.edits.deferral and plan.edits.deferral.most_tools:
            self.most_tools = plan.edits.deferral.most_tools
