"""ctxmw for a LangChain chat model, wherever it is used: in chains, in LangGraph nodes, or alone."""

from ctxmw.runtime.extras import needs, require_version

require_version("langchain-core", "1.4", "langchain-core")

with needs("langchain-core"):
    from ctxmw.integrations.langchain_core.models import (
        conversation,
        find_tools_tool,
        manage,
        memory_tools,
        recall_tool,
    )

__all__ = ["conversation", "find_tools_tool", "manage", "memory_tools", "recall_tool"]
