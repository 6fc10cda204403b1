"""ctxmw for LangChain's `create_agent`, and for deepagents."""

from ctxmw.runtime.extras import needs

with needs("langchain"):
    from ctxmw.integrations.langchain.handle import conversation
    from ctxmw.integrations.langchain.middleware import ContextMiddleware

__all__ = ["ContextMiddleware", "conversation"]
