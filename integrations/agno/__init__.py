"""ctxmw for Agno's `Agent`, `Team` and `Workflow`."""

from ctxmw.runtime.extras import needs, require_version

require_version("agno", "2.5.4", "agno")  # the first to count a run's usage by model

with needs("agno"):
    from ctxmw.integrations.agno.agents import manage
    from ctxmw.integrations.agno.handle import conversation

__all__ = ["conversation", "manage"]
