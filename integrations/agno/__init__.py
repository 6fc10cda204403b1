"""ctxmw for Agno's `Agent`, `Team` and `Workflow`.

`agents` hooks the agent, which gives it hooked `models`. Each model call is then a `call` on a `host`, and the calls of
one run share a `loop`. A model is told nothing of its agent or session, so `binding` carries those to it.
"""

from ctxmw.integrations.agno._private import LOWEST
from ctxmw.runtime.extras import needs, require_version

require_version("agno", LOWEST, "agno")

with needs("agno"):
    from ctxmw.integrations.agno.agents import manage
    from ctxmw.integrations.agno.handle import conversation

__all__ = ["conversation", "manage"]
