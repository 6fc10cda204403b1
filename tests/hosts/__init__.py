"""Every host that the conformance suite runs on. A new adapter adds a file here and a line to `HOSTS`."""

from tests.hosts.agno_agent import AgnoBot
from tests.hosts.langchain_agent import LangChainBot
from tests.hosts.langchain_core_loop import ChatModelBot
from tests.hosts.sdk_loop import AnthropicBot, ChatBot, ResponsesBot

HOSTS = [
    LangChainBot,
    AgnoBot,
    ChatModelBot,
    ChatBot,
    ResponsesBot,
    AnthropicBot,
]
