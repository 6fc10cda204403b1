"""What happens to a prompt that is too large."""

from dataclasses import replace

from ctxmw.testing.parts import Part
from ctxmw.testing.request import Request, conversation
from ctxmw.testing.rules import Rules
from ctxmw.testing.script import Failure, Refusal, Reply

_CODE = "context_length_exceeded"


def truncate_if_silent(request: Request, rules: Rules) -> None:
    """Drop the oldest messages until the prompt fits, then the start of the last one."""
    if rules.overflow != "truncate" and not (request.api == "responses" and request.body.get("truncation") == "auto"):
        return
    sent = request.tokens
    excess = sent - rules.window_of(request.model)
    spoken = [message for message in conversation(request.parts) if message[0].role != "system"]
    dropped: set[int] = set()
    for message in spoken[:-1]:
        if excess > 0:
            excess -= sum(part.tokens for part in message)
            dropped.update(map(id, message))
    for part in spoken[-1] if spoken else ():
        excess -= _cut_start(part, min(excess, part.tokens))
    request.parts = [part for part in request.parts if id(part) not in dropped]
    request.truncated_tokens = sent - request.tokens


def _cut_start(part: Part, tokens: int) -> int:
    if tokens <= 0:
        return 0
    part.text = part.value = part.text[len(part.text) * tokens // part.tokens :]
    part.tokens -= tokens
    return tokens


def overflow_answer(request: Request, rules: Rules) -> Reply | Failure | None:
    """The answer to a prompt over the window, or None if it fits."""
    window, size = rules.window_of(request.model), request.tokens
    if size <= window:
        return None
    request.refusal = f"overflow: {size} tokens in a window of {window}"
    if callable(rules.overflow):
        return rules.overflow(request)
    if rules.overflow == "stop":
        return Reply(stop="window")
    if rules.overflow in ("plain", "stream"):
        plain = Failure(400, "The input is longer than the context window of this model.", code=_CODE)
        return replace(plain, in_stream=rules.overflow == "stream")
    if request.api in ("messages", "converse"):
        return Failure(400, f"The prompt is too long: {size} tokens > {window} maximum.")
    message = f"The maximum context length of this model is {window} tokens, but the messages came to {size} tokens."
    return Failure(400, message, code=_CODE)


def check_output_allowance(request: Request, rules: Rules) -> None:
    window, size, output = rules.window_of(request.model), request.tokens, request.max_output or 0
    if not rules.reserve_output or not size <= window < size + output:
        return
    if request.api == "messages":
        message = f"The input and `max_tokens` together exceed the context limit: {size} + {output} > {window}."
        raise Refusal("output_budget", message)
    raise Refusal(
        "output_budget",
        f"The maximum context length of this model is {window} tokens, but you requested {size + output} tokens "
        f"({size} in the messages, {output} in the completion).",
        code=_CODE,
    )
