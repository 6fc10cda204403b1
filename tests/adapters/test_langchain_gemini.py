"""LangChain's Gemini class, whose requests are looked at just before they would be sent."""

import pytest
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, ToolMessage

from tests.adapters.langchain_bots import THREAD, bot, context
from tests.adapters.playing import calling
from tests.conformance.world import png
from tests.hosts.langchain_models import question

google = pytest.importorskip("langchain_google_genai.chat_models")


def test_an_image_that_is_shown_again_answers_recall_by_name(provider):
    @wrap_model_call
    def as_gemini(request, handler):
        sent[:] = [part for turn in google._parse_chat_history(request.messages)[1] for part in turn.parts]
        return handler(request)

    provider.model, sent = [calling("recall", ref=2), "Done."], []
    step = AIMessage("", tool_calls=[{"id": "c1", "name": "scan", "args": {}}])
    result = ToolMessage(question("The scan.", [png(0, 8)]).content, tool_call_id="c1", name="scan")
    bot(provider, context(), as_gemini).invoke({"messages": ["Scan it.", step, result]}, THREAD)

    assert [part.function_response.name for part in sent if part.function_response] == ["scan", "recall"]
    assert provider.requests[-1].messages[-1].media == 1
