"""The nine promises, each judged from what the provider received in one model call."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ctxmw.engine import plan_format
from ctxmw.engine.effects import ContextOverflowError
from ctxmw.engine.stages.truncate import NO_ROOM
from ctxmw.engine.tokens import estimate
from ctxmw.engine.view import View
from ctxmw.runtime.own_tools import answer_budget
from ctxmw.runtime.reader import Reader
from ctxmw.testing import Failure
from tests.conformance.world import is_summary
from tests.stress.texts import RULE, TAG

_EDITS = ("cap", "prune", "checkpoint", "fallback", "recovery")
_STANDING_FRAME = 50
"""Tokens of the call or the tags around standing text, at most."""
_ABOUT_SIZE = ("overflow", "output_budget")


class Cancelled(BaseException):
    pass


class Standing(NamedTuple):
    topic: tuple
    text: str = ""
    """Empty on the call that brought it."""


@dataclass
class Attempt:
    world: object
    call: object
    history_before: list
    requests: list
    reply: object
    """What the model was to answer."""
    error: Exception | None
    sought: str
    """The tag that the last message searched for."""

    @cached_property
    def own(self):
        return [request for request in self.requests if not is_summary(request)]

    @cached_property
    def sent(self):
        return self.own[-1]

    @cached_property
    def from_user(self):
        return "\n".join(part.text for part in self.sent.parts if part.role == "user")

    @property
    def entries(self):
        return self.world.branch.entries

    @property
    def window(self):
        return min(self.world.setup.window, self.call.context.limit)

    @property
    def is_roomy(self):
        """The whole history takes less than half of the window, at a token a character."""
        if sum(len(entry.text) for entry in self.entries) > self.window:
            return False
        text = json.dumps(self.history_before)
        return len(text) + self.world.setup.image_tokens * text.count("base64") + 400 < self.window // 2


def check(attempt):
    history_is_never_changed(attempt)
    requests_are_valid(attempt.world, attempt.requests)
    it_fits(attempt)
    errors_pass_unchanged(attempt)
    nothing_leaks(attempt)
    if hasattr(attempt.call, "state"):  # it may have been cancelled before it had read the history
        note_lack_of_room(attempt)
    if not attempt.error:
        the_stored_plan_gives_the_same_view(attempt)
    if not (attempt.error or attempt.world.provider_compacted):  # then the provider chooses what the model sees
        nothing_is_out_of_reach(attempt)
        the_users_words_stay(attempt)
        the_prefix_holds(attempt)
        standing_text_stays(attempt)


def it_fits(attempt):
    if isinstance(attempt.error, ContextOverflowError):
        assert not attempt.world.has_every_stage, f"the run died of its context: {attempt.error}"
        assert attempt.sent.refusal, "a request that the provider took was given up"
    elif not attempt.error:
        assert not attempt.sent.refusal, "the answer to a request that did not fit reached the caller"


def history_is_never_changed(attempt):
    assert attempt.world.host().messages == attempt.history_before, "the history was changed"


def requests_are_valid(world, requests):
    """A provider's quirk may have to be learned from a refusal, and a rewritten history may spoil thinking unseen."""
    excused = [*_ABOUT_SIZE, *["role_order"] * world.setup.strict_roles, *["thinking_binding"] * world.disturbed]
    for request in requests:
        assert not request.refusal or request.refusal.startswith(tuple(excused)), f"invalid: {request.refusal}"


def nothing_is_out_of_reach(attempt):
    world, sent = attempt.world, attempt.sent
    history, shown = attempt.call.context.history, set(attempt.call.host.request.refs)
    lasting = [ref for ref, m in enumerate(history.messages) if m.role in ("user", "assistant") and not m.injected]
    texts = {ref: history.messages[ref].text for ref in [*lasting, *history.pairs.callers]}
    hidden = [ref for ref, text in texts.items() if text.strip() and (ref not in shown or _end(text) not in sent.text)]
    if hidden and world.setup.recall and not fell_back(world):
        assert "recall" in sent.tools, "something is hidden and recall is not offered"
        ref = hidden[world.calls % len(hidden)]
        assert texts[ref][:30] in attempt.call.recall({"ref": ref}), "a hidden message can't be read back"
    if attempt.sought:
        assert attempt.sought in history.messages[-1].text, "a search did not find a message by its name"
    if attempt.is_roomy and not attempt.call.context.plan.totals.compactions and not world.disturbed:
        assert not hidden, "something is hidden in a short conversation"


def fell_back(world):
    """The call passed without ctxmw's optional changes, so they come back on the next."""
    return any("took it without" in event.reason for event in world.events)


def _end(text):
    return text[-60:].rpartition("\n")[2]


def the_users_words_stay(attempt):
    requests = [entry.text for entry in attempt.entries if entry.author == "u"]
    for name, text in zip(("first", "current"), requests[:1] + requests[-1:], strict=False):
        is_marked = len(text) > 70 and f" excerpt>{text[:10]}" in attempt.from_user
        words = text if len(text) < attempt.window // 30 and not is_marked else text.split()[0]
        assert words in attempt.from_user, f"the {name} request is gone"
    rules = [rule for text in requests if text.endswith(rule := RULE.format(text.partition(" ")[0]))]
    may_be_cut = rules and rules[0] in requests[-1] and len(requests[-1]) > attempt.window // 3
    if len(rules) == 1 and attempt.world.has_every_stage and not may_be_cut:
        assert rules[0] in attempt.from_user, "a standing rule is gone"
    for pin in attempt.world.branch.pins:
        assert pin in attempt.from_user, "a pin is gone"


def note_lack_of_room(attempt):
    """What had to go may stay hidden until the next checkpoint, so an excuse lasts."""
    world, context = attempt.world, attempt.call.context
    latest = _current_standing(attempt)
    mangled = [e.text or str(e.items) for e in attempt.entries if e.standing and e.standing.topic in world.unsure]
    size = sum(estimate(text) + _STANDING_FRAME for text in [*latest.values(), *mangled])
    # On Responses, an unknown block may be an item of the same answer as the call, and is sent with it.
    size += sum(m.opaque for m in context.history.messages if any(call.name != "read" for call in m.calls))
    # The answer may have raised the budget since the checkpoint was made, but a guess is never far below the window.
    checkpoint, budget = context.plan.edits.checkpoint, context.token_budget
    budget = min(budget, max(checkpoint.token_budget, world.setup.window // 3)) if checkpoint else budget
    world.was_over_budget |= size > min(budget // 4, 30_000)
    # The window forces it where the request and the last step, which have to be sent, leave little room beside them.
    history = context.history
    step = max((ref for ref, message in enumerate(history.messages) if message.role == "assistant"), default=0)
    needed = sum(history.tokens[ref] for ref in {*history.requests[-1:], *range(step, len(history))})
    was_short = any(event.kind == "fallback" or event.reason == NO_ROOM for event in world.events)
    world.was_cramped |= was_short and size + needed > context.token_budget // 3
    # An image that fills the window, and was taken for a small one, makes the text beside it seem far too large.
    world.was_cramped |= world.setup.image_tokens > world.setup.window // 2 and any(
        request.refusal and any(message.media for message in request.messages) for request in attempt.own
    )


def standing_text_stays(attempt):
    world, sent, history = attempt.world, attempt.sent, attempt.call.context.history
    arguments = [str(todo) for m in sent.messages for call in m.calls for todo in call.arguments.get("todos", ())]
    shown = "\n".join([*(message.text for message in sent.messages), *arguments])
    for topic, text in _current_standing(attempt).items():
        if topic in world.unsure or text in shown or world.was_cramped or not world.has_every_stage:
            continue
        assert world.was_over_budget, f"standing text is gone: {topic[0]}"
        tag = TAG.match(text)[0]
        ref = next(ref for ref, m in enumerate(history.messages) if tag in m.text + str(m.calls))
        is_named = re.search(rf"ref=({ref}|{ref + bool(history.messages[ref].calls)})\b", sent.text)
        assert is_named or not world.setup.recall, f"standing text is past its budget, and not named: {topic[0]}"


def _current_standing(attempt):
    return dict(entry.standing for entry in attempt.entries if entry.standing and entry.standing.text)


def the_prefix_holds(attempt):
    last = attempt.world.branch.last
    edited = any(event.kind in _EDITS for event in attempt.world.events)
    if last and not edited:
        assert attempt.sent.extends(last), "the prefix changed without an edit"


def errors_pass_unchanged(attempt):
    if isinstance(attempt.error, Cancelled):
        return
    answered = [request for request in attempt.own if not request.refusal]
    assert len(answered) <= 1, "the model was asked twice"
    if isinstance(attempt.error, ContextOverflowError):
        assert not attempt.is_roomy, "a run that would have worked was broken"
    elif isinstance(attempt.reply, Failure):
        assert attempt.error and attempt.error.status == attempt.reply.status, f"another error came: {attempt.error}"
    else:
        assert not attempt.error, f"an error came from nowhere: {attempt.error}"


def nothing_leaks(attempt):
    """What frameworks add may vanish without costing the summary, so its tags may outlive it."""
    present = set().union(*(entry.tags for entry in attempt.entries))
    texts = [str(attempt.call.host.kept), *(request.text for request in attempt.requests)]
    for found in TAG.finditer("\n".join(texts)):
        assert found[0] in present or found[1] in "fs", f"deleted or foreign text was kept: {found[0]}"
    for part in attempt.sent.parts if attempt.own else ():
        if part.role in ("user", "system"):
            authors = set(TAG.findall(part.text))
            assert authors <= ({"u", "f"} if part.role == "user" else {"s"}), f"{authors} spoke as the {part.role}"


def the_stored_plan_gives_the_same_view(attempt):
    host, context = attempt.call.host, attempt.call.context
    plan = plan_format.load(host.kept)
    assert plan == context.plan, "the plan changed in storage"
    reader = Reader(host.format, None)
    reader.sync(host.messages, answer_budget(context.config.context_limit or 128_000), None)
    assert reader.history.starts_with(plan.edits.prefix), "the plan does not match its own history"
    # After a fallback the context already has recall back, for the next call.
    tool = "" if fell_back(attempt.world) and not host.request.offer_recall else context.recall_tool
    view = View(reader.history, plan.edits, tool, context.declared)
    assert (view.refs, view.messages) == (host.request.refs, host.request.messages), "a fresh view differs"
