"""ctxmw for Agno's `Agent`, `Team` and `Workflow`."""

from ctxmw.runtime.extras import needs

with needs("agno"):
    from ctxmw.integrations.agno.agents import manage

__all__ = ["manage"]
