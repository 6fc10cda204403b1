"""One request of a managed client: manage it, or let it pass."""

from contextlib import suppress
from typing import Any

from ctxmw.engine import placeholders
from ctxmw.engine.effects import Reply
from ctxmw.engine.provider_errors.classify import is_about_size
from ctxmw.integrations._sdk import chains
from ctxmw.integrations._sdk._private import RAW_HEADER
from ctxmw.integrations._sdk.exchange import Exchange
from ctxmw.integrations._sdk.guard import EventGuard
from ctxmw.integrations._sdk.host import SdkHost
from ctxmw.integrations._sdk.outgoing import Outgoing
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.reporting import say_once

_UNSEEN = (
    "A request goes on from history that the provider holds and this process has not seen, so ctxmw passes it through "
    "for as long as it fits. Send the whole history to have every request managed."
)
_TRUNCATED = (
    "History that the provider holds has outgrown the window, and ctxmw can't replace it. The request is sent again "
    'with truncation="auto", which drops the oldest items. Send the whole history to have them summarised.'
)


def respond(manager: Manager, outgoing: Outgoing) -> Steps[Any]:
    """What the SDK's `request` would return."""
    host = outgoing.api and SdkHost(outgoing.api, outgoing, manager.options.summary_model)
    if outgoing.is_probe:
        if not (host and host.sees_history):
            raise LookupError("ctxmw can't see this conversation's history. Pass the whole of it in the request.")
        return host
    if not host or host.is_malformed:
        return (yield outgoing.send_as_it_is())
    try:
        exchange = yield from _managed(manager, host) if host.sees_history else _unseen(manager, host)
    except Exception as error:
        if not (host.exchange and error is host.exchange.error):
            raise
        (exchange := host.exchange).replay()
    return exchange.wrapper if outgoing.headers.get(RAW_HEADER) else (yield exchange.wrapper.parse())


def _managed(manager: Manager, host: SdkHost) -> Steps[Exchange]:
    call = ManagedCall(manager, host)
    call.reader.source = host.mirror
    first = yield from call.start()
    exchange: Exchange = first.result
    if exchange.stream and placeholders.may_be_copied(call.context):
        guard = EventGuard(call, host, first)
        exchange.feed(guard.arelay() if host.outgoing.is_async else guard.relay())
        return exchange

    def finish(reply: Reply) -> Steps[None]:
        host.remember_chain(exchange.end(), call.reader)
        return call.finish(reply)

    return (yield from exchange.deliver(finish))


def _unseen(manager: Manager, host: SdkHost) -> Steps[Exchange]:
    """Reading history back from the server takes several requests, so it is done only once that no longer fits."""
    say_once(_UNSEEN)
    try:
        return (yield from host.pass_through(host.body))
    except Exception as error:
        if not is_about_size(error):
            raise
        if past := (yield from _fetch(host)):
            host.read(past)
            return (yield from _managed(manager, host))
        if not (truncating := host.api.truncating(host.body)):
            raise
    say_once(_TRUNCATED)
    return (yield from host.pass_through(truncating))


def _fetch(host: SdkHost) -> Steps[chains.Past | None]:
    previous = host.api.previous(host.body)
    with suppress(Exception):  # many compatible servers can't list a response's input
        if previous and host.is_manageable and (history := (yield from host.api.fetch(host.outgoing.get, previous))):
            return chains.Past(host.scope.credentials + previous, history, {}, None)
    return None
