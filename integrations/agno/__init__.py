"""ctxmw for Agno's `Agent`, `Team` and `Workflow`."""

from ctxmw.integrations.agno._private import LOWEST
from ctxmw.runtime.extras import needs, require_version

require_version("agno", LOWEST, "agno")

with needs("agno"):
    from ctxmw.integrations.agno.agents import manage
    from ctxmw.integrations.agno.handle import conversation

__all__ = ["conversation", "manage"]
