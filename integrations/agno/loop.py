"""The messages of one tool loop, and where its plan is stored. Both are worked out once for all its model calls."""

from collections.abc import Sequence
from itertools import pairwise
from operator import is_
from typing import Any

from agno.models.base import Model
from agno.models.message import Message

from ctxmw.engine.message import Message as Reading
from ctxmw.integrations.agno import _private, gemini, message_storage
from ctxmw.integrations.agno.binding import Binding
from ctxmw.integrations.agno.messages import has_media, with_new_item_ids
from ctxmw.integrations.agno.session_storage import SessionPlans

_PROMPT_OPENING = 32
"""Characters compared to recognise an earlier run's system message. Further on it may hold a clock or memories."""


class Loop:
    def __init__(self, binding: Binding, given: list[Message], run: Any = None) -> None:
        self.binding, self._run = binding, run
        self.context = binding.setup.context_of(run, given)
        session = binding.setup.sessions.get(self.context.run_id) if self.context else None
        plans = None
        if session and not binding.is_output_model:
            plans = SessionPlans(session, binding.setup.name if binding.is_member else "")
        self.replays_history = _replays_history(binding, plans, given)
        self._plans = plans if self.replays_history else None
        """None if the plan is kept on a message."""
        results_apart = gemini.one_result_each(given)
        self._given = given[:] if results_apart is given else None  # an edit would not show in split copies
        self.prompts, self.messages = _split_prompt(results_apart, binding)
        self.storable = self._first_partly_stored(0)
        position = message_storage.carrier(self.messages)
        self._request = None if position is None else self.messages[position]
        self._carriers: Sequence[Message] = self.messages
        """The messages that a stored plan may be attached to. `keep` narrows them down, to spare later searches."""
        self._adapted: tuple[object, int, list[Message]] = None, 0, []

    def try_extend(self, binding: Binding, given: list[Message], run: Any) -> bool:
        """If this is the loop's next call, with messages added and none replaced, take them in and return True."""
        seen = self._given
        if not (seen and self._request and run is self._run and binding is self.binding):
            return False
        added = given[len(seen) :]
        if not (added and all(map(is_, seen, given)) and gemini.one_result_each(added) is added):
            return False
        seen += added
        self.messages = self.messages + added  # the last call may still be using its list
        if self.storable is None:
            self.storable = self._first_partly_stored(len(self.messages) - len(added))
        return True

    def for_model(self, model: Model, view: Sequence[Reading], messages: list[Message]) -> list[Message]:
        """A view's messages as the model's class needs them. While a view only grows, only new ones are adapted."""
        if model.provider != "Google" and not hasattr(model, _private.FORMAT_TOOLS):
            return messages
        last_view, known, adapted = self._adapted
        if view is not last_view:
            known, adapted = 0, []
        new = messages[known:]
        new = gemini.for_model(model, new) if model.provider == "Google" else with_new_item_ids(view[known:], new)
        adapted = adapted + new
        self._adapted = view, len(messages), adapted
        return adapted

    def stored_plan(self) -> Any:
        return (self._plans and self._plans.read(self._carriers)) or message_storage.newest(self._carriers)

    def keep(self, plan: dict[str, Any], history_changed: bool) -> None:
        if not (request := self._request):
            return
        if self._plans:
            if history_changed:
                self._plans.clear()
            self._carriers = self._plans.write(plan, request, self._carriers)
            return
        if not message_storage.read(request):
            # These are the run's own copies of its history, which some settings store with it.
            for message in self.messages:
                if message.from_history and message.provider_data:
                    message_storage.drop_quotes(message)
        message_storage.write(request, plan)
        self._carriers = [request]

    def end(self, starts_afresh: bool) -> None:
        """The model has answered, so take out of storage what no later run will read."""
        if self._plans:
            self._plans.drop_previous()
        elif self._request and starts_afresh and (self.binding.db or self.binding.is_member):
            message_storage.remove(self._request)

    def _first_partly_stored(self, start: int) -> int | None:
        """The position of the first message whose tool calls or media Agno is set not to store."""
        drops_calls, drops_media = not self.binding.stores_tool_messages, not self.binding.stores_media
        for position, message in enumerate(self.messages[start:] if drops_calls or drops_media else (), start):
            if (drops_calls and message.tool_calls) or (drops_media and has_media(message)):
                return position
        return None


def _replays_history(binding: Binding, plans: SessionPlans | None, messages: list[Message]) -> bool:
    """Whatever the agent's setting, a run can ask for its history or go without, as a continued member does."""
    if any(message.from_history for message in messages):
        return binding.replays_history or bool(binding.db)
    return binding.replays_history and not (plans and plans.covers_other_runs(messages))


def _split_prompt(messages: list[Message], binding: Binding) -> tuple[list[Message], list[Message]]:
    """The system prompt and the history. The examples of `additional_input` are prompt, and never compacted."""
    length = next((i for i, m in enumerate(messages) if m.role not in ("system", "developer")), len(messages))
    examples = binding.examples
    if not length and len(messages) > 1 and messages[0].role == binding.prompt_role and not messages[0].from_history:
        length, messages = 1, _without_old_prompts(messages)
    if not examples:
        return messages[:length], messages[length:]
    length += sum(not message.from_history for message in messages[length : min(length + examples, len(messages) - 1)])
    return messages[:length], _without_old_examples(messages[:length][-examples:], messages[length:])


def _without_old_prompts(messages: list[Message]) -> list[Message]:
    """Agno replays each run's system message if its role is "user" or the like. The user's message follows each."""
    role, opening = messages[0].role, messages[0].get_content_string()[:_PROMPT_OPENING]
    others = [
        message
        for message, following in pairwise(messages[1:])
        if not (message.role == role and following.role == "user")
        or message.get_content_string()[:_PROMPT_OPENING] != opening
    ]
    return [messages[0], *others, messages[-1]]


def _without_old_examples(examples: list[Message], messages: list[Message]) -> list[Message]:
    """Agno stores the examples with every run, ahead of its request. The prompt has them once already."""
    wanted = [(message.role, message.content) for message in examples]
    stored = [(message.role, message.content) if message.from_history else None for message in messages]
    kept: list[Message] = []
    position, count = 0, len(wanted)
    while position < len(messages):
        is_copy = count and stored[position : position + count] == wanted and position + count < len(messages)
        if is_copy and (request := stored[position + count]) and request[0] == "user":
            position += count
        kept.append(messages[position])
        position += 1
    return kept
