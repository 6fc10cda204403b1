"""A managed call of a chat model, whose reply carries the plan, and the recall tool that answers from it."""

from collections.abc import AsyncIterator, Hashable, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool

from ctxmw.engine import placeholders
from ctxmw.engine.effects import Reply
from ctxmw.integrations._langchain_host import ids_of, parents_of
from ctxmw.integrations._langchain_messages import last_reply
from ctxmw.integrations.langchain_core.guard import ChunkGuard, has_content
from ctxmw.integrations.langchain_core.host import ModelHost, with_ids
from ctxmw.runtime import awaiting
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Steps, arun, run
from ctxmw.runtime.host import PLAN_KEY


class ModelCall(ManagedCall[Any]):
    host: ModelHost
    _entry: dict[str, Any] | None = None
    """The plan as the reply is to carry it."""

    def generate(self) -> Steps[ChatResult]:
        result: ChatResult = (yield from self.whole()).result
        for generation in result.generations:
            generation.message = self._with_plan(generation.message)
        return result

    def stream(self) -> Iterator[ChatGenerationChunk]:
        reply, last = run(self.start()), list[ChatGenerationChunk]()
        guard = self._guard(reply)
        for chunk in guard.relay() if guard else reply.result.relay(self.finish):
            yield from _holding_back(last, chunk)
        yield from self._ending(last)

    async def astream(self) -> AsyncIterator[ChatGenerationChunk]:
        reply, last = await arun(self.start()), list[ChatGenerationChunk]()
        guard = self._guard(reply)
        async with aclosing(guard.arelay() if guard else reply.result.arelay(self.finish)) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                for ready in _holding_back(last, chunk):
                    yield ready
        for chunk in self._ending(last):
            yield chunk

    def start(self) -> Steps[Reply]:
        for key in self._recall_keys(getattr(last_reply(self.host.messages), "tool_calls", ())):
            awaiting.release(key)
        try:
            return (yield from super().start())
        except Exception:
            yield from self.host.discard_answer()
            raise

    def finish(self, reply: Reply) -> Steps[None]:
        yield from super().finish(reply)
        host = self.host
        self._entry = host.plan and host.storage.new(host.plan, ends_turn=not reply.calls)
        host.storage.empty_older(self.context.history, self._entry)
        for key in self._recall_keys(reply.calls):
            awaiting.file(key, self)

    def _recall_keys(self, calls: Iterable[Any]) -> list[Hashable]:
        """For `awaiting`. None without a conversation id, since some servers give every user the same call ids."""
        tool = self.host.recall_tool if self.host.scope.conversation else ""
        return [_key(self.host.config, c["id"]) for c in calls if tool and c.get("name") == tool and c.get("id")]

    def _guard(self, reply: Reply) -> ChunkGuard | None:
        return ChunkGuard(self, reply, self.finish) if placeholders.may_be_copied(self.context) else None

    def _ending(self, last: list[ChatGenerationChunk]) -> list[ChatGenerationChunk]:
        """After a last chunk with content, LangChain would add an empty one anyway."""
        if not self._entry:
            return last
        chunk = last[0] if last else ChatGenerationChunk(message=AIMessageChunk(content="", chunk_position="last"))
        return [chunk.model_copy(update={"message": self._with_plan(chunk.message)})]

    def _with_plan(self, message: BaseMessage) -> BaseMessage:
        """A copy, since a model may hand out the same object twice."""
        metadata = {**message.response_metadata, PLAN_KEY: self._entry}
        return message.model_copy(update={"response_metadata": metadata}) if self._entry else message


class RecallTool(StructuredTool):
    """It finds the model call that asked for it by the conversation's ids and its own."""

    def run(self, *args: Any, **keywords: Any) -> Any:
        key = _key(with_ids(keywords.get("config")), keywords.get("tool_call_id"))
        answering = self.model_copy(update={"func": lambda **arguments: awaiting.recall(key, arguments)})
        return StructuredTool.run(answering, *args, **keywords)


def _key(config: RunnableConfig, call_id: object) -> Hashable:
    return ids_of(config), *parents_of(config), call_id


def _holding_back(last: list[ChatGenerationChunk], chunk: ChatGenerationChunk) -> list[ChatGenerationChunk]:
    """The chunks that may go. One that can be the last waits in `last` for the next, so that it can carry the plan."""
    may_be_last = not has_content(chunk.message) or getattr(chunk.message, "chunk_position", None) == "last"
    ready, last[:] = (last[:], [chunk]) if may_be_last else ([*last, chunk], [])
    return ready
