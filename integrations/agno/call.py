"""A managed call of an Agno model, and what follows it in Agno's storage."""

from typing import Any, cast

from ctxmw.engine.effects import Reply
from ctxmw.engine.events import Event
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.integrations.agno import message_storage, usage
from ctxmw.integrations.agno.host import AgnoHost
from ctxmw.integrations.agno.replies import ResponseTap
from ctxmw.integrations.agno.tools import reply_id
from ctxmw.runtime import awaiting, cache
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.conversation import Probe
from ctxmw.runtime.drivers import Steps


class AgnoCall(ManagedCall[Any]):
    host: AgnoHost
    _has_failed = False

    def __init__(self, host: AgnoHost) -> None:
        manager = host.binding.setup.manager
        if host.is_probe:
            raise Probe(manager, host)
        super().__init__(manager, host)
        awaiting.release(reply_id(host.keywords["messages"]))

    def response(self) -> Steps[Any]:
        return (yield from self.whole()).result

    def start(self) -> Steps[Reply]:
        try:
            return (yield from super().start())
        except ProviderFailure:  # it came as an event of the stream: as without us, Agno sees an empty answer
            self._has_failed = True
            return cast(ResponseTap, self.host.tap).reply

    def finish(self, reply: Reply) -> Steps[None]:
        if self._has_failed:
            return
        yield from super().finish(reply)
        host, binding, run = self.host, self.host.binding, self.host.run
        if run is None or binding.is_output_model:
            return
        if cache.bills:
            usage.pay_all(run, host.session)
        if reply.calls:
            awaiting.file(host.keywords["assistant_message"].id, self)
            binding.setup.calls[run.session_id] = self
        else:
            host.loop.end(starts_afresh=host.scope.by_content)
        if binding.db and (session := binding.setup.with_old_plans.pop(run.run_id, None)):
            try:
                yield from message_storage.drop_old_quotes(
                    binding.db, session, run.run_id, keep_last=not host.history_changed
                )
            except Exception as error:
                self.publish(Event("warning", f"old copies of the plan were not cleared ({type(error).__name__})"))
