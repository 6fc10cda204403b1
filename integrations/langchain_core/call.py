"""A managed call of a chat model. The plan travels in the reply's metadata, so it is stored wherever the reply is."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from itertools import islice
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from ctxmw.engine import placeholders
from ctxmw.engine.effects import Reply
from ctxmw.integrations._plans import last_anchor, quotes, without_quotes
from ctxmw.integrations.langchain_core.guard import ChunkGuard
from ctxmw.integrations.langchain_core.host import ModelHost, carriers
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Steps, arun, run
from ctxmw.runtime.host import PLAN_KEY


class ModelCall(ManagedCall[Any]):
    host: ModelHost

    def generate(self) -> Steps[ChatResult]:
        result: ChatResult = (yield from self.whole()).result
        for generation in result.generations:
            message = generation.message  # a model may hand out the same object twice
            generation.message = message.model_copy(
                update={"response_metadata": self._stamp(message.response_metadata)}
            )
        return result

    def stamped_stream(self) -> Iterator[ChatGenerationChunk]:
        reply = run(self.start())
        guard = self._guard(reply)
        yield from guard.relay() if guard else reply.result.relay(self.finish)
        yield self._last_chunk()

    async def stamped_astream(self) -> AsyncIterator[ChatGenerationChunk]:
        reply = await arun(self.start())
        guard = self._guard(reply)
        async with aclosing(guard.arelay() if guard else reply.result.arelay(self.finish)) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                yield chunk
        yield self._last_chunk()

    def finish(self, reply: Reply) -> Steps[None]:
        self._blank_stale_plans()
        return super().finish(reply)

    def _guard(self, reply: Reply) -> ChunkGuard | None:
        return ChunkGuard(self, reply, self.finish) if placeholders.may_be_copied(self.context) else None

    def _blank_stale_plans(self) -> None:
        """After an edit or a deletion, take the text out of the older replies' plans.

        The newest keeps its own until the next call: these messages may be an excerpt of a history that still needs it.
        """
        second = next(islice(carriers(self.host.messages), 1, None), None)
        if not (anchor := second and last_anchor(second[PLAN_KEY])) or self.context.history.holds(anchor):
            return
        for metadata in (message.response_metadata for message in self.host.messages):
            if metadata is not self.host.carrier and quotes(metadata.get(PLAN_KEY)):
                metadata[PLAN_KEY] = without_quotes(metadata[PLAN_KEY])

    def _last_chunk(self) -> ChatGenerationChunk:
        return ChatGenerationChunk(
            message=AIMessageChunk(content="", response_metadata=self._stamp({}), chunk_position="last")
        )

    def _stamp(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return {**metadata, PLAN_KEY: self.host.plan}
