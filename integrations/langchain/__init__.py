"""ctxmw for LangChain's `create_agent`, and for deepagents."""

from ctxmw.runtime.extras import needs, require_version

require_version("langchain", "1.3", "langchain")
require_version("langchain-core", "1.4", "langchain")

with needs("langchain"):
    from ctxmw.integrations.langchain.handle import conversation
    from ctxmw.integrations.langchain.middleware import ContextMiddleware, to_custom_stream

__all__ = ["ContextMiddleware", "conversation", "to_custom_stream"]
