"""Signatures that bind thinking to the prompt it was made with.

A signature holds all that is needed to check it, so a history made with one provider is valid with the next.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from ctxmw.testing.parts import Part, digest
from ctxmw.testing.request import Request, turns
from ctxmw.testing.script import Json, Refusal

REASONING_ID = "rs_"
_BINDING_BETA = "thinking-binding-controls"
_SKIP_VALIDATION = "skip_thought_signature_validator"  # Gemini's word for a call that another model made


class _Binding(NamedTuple):
    """What came before a thinking block."""

    model: str
    prefix: str = ""
    """A digest of everything but thinking, which may be removed within limits."""
    previous: str = ""
    """A digest of the nearest thinking block."""
    depth: int = 0
    """How many thinking blocks there were."""

    def then(self, part: Part) -> Self:
        if part.kind == "thinking":
            return self._replace(previous=_short(part.signature), depth=self.depth + 1)
        return self._replace(prefix=_short((self.prefix, part.role, part.value)))

    def admits(self, made: Self) -> bool:
        """Thinking may go from the start or the end, but may not leave a gap or come back."""
        unbroken = self.depth == 0 or (self.previous == made.previous and self.depth <= made.depth)
        return self.prefix == made.prefix and unbroken


def sign(request: Request, parts: Sequence[Part], thinking: str) -> str:
    """The signature of thinking that follows `parts`. On Responses it is the reasoning item's id."""
    binding = _Binding(_short(request.model))
    for part in parts:
        binding = binding.then(part)
    fields = "_".join(map(str, binding))
    if request.api == "responses":
        return f"{REASONING_ID}{fields}_{_short((fields, ''))}"
    return f"{fields}_{_short((fields, thinking))}"


def without_stale_thinking(request: Request) -> list[Part]:
    """The parts that the model may read. Stale thinking is refused, or dropped and reported, as the API does."""
    if request.api == "chat" or not any(part.kind == "thinking" for part in request.parts):
        return list(request.parts)
    kept = []
    binding = _Binding(_short(request.model))
    for part in request.parts:
        made = _verify(request, part) if part.kind == "thinking" else None
        if made and made.model != binding.model:
            request.dropped_thinking.append(_drop(request, part, "model"))
        elif made and not binding.admits(made):
            request.dropped_thinking.append(_drop(request, part, "prefix"))
        else:
            kept.append(part)
            binding = binding.then(part)
    return kept


def _verify(request: Request, part: Part) -> _Binding | None:
    """Read a signature. Reasoning items of unknown origin are let through; their summary is not signed."""
    fields, _, seal = part.signature.removeprefix(REASONING_ID).rpartition("_")
    if seal == _short((fields, "" if request.api == "responses" else part.text)):
        model, prefix, previous, depth = fields.split("_")
        return _Binding(model, prefix, previous, int(depth))
    if request.api != "responses":
        raise Refusal("thinking_binding", f"{part.path}: Invalid `signature` in `thinking` block.")
    return None


def _drop(request: Request, part: Part, mismatch: str) -> Json:
    if request.api == "responses":
        return {"type": "reasoning", "id": part.signature, "action": "removed", "reason": f"{mismatch}_mismatch"}
    if mismatch == "prefix" and not _asks_to_drop(request):
        raise Refusal(
            "thinking_binding",
            f"{part.path}: Invalid `signature` in `thinking` block: it is bound to a different conversation.",
        )
    return {"type": "thinking_dropped", "path": part.path, "reason": f"{mismatch}_binding_mismatch"}


def _asks_to_drop(request: Request) -> bool:
    controls = (request.body.get("thinking") or {}).get("block_binding") or {}
    in_beta = _BINDING_BETA in request.headers.get("anthropic-beta", "")
    return in_beta and controls.get("prefix_mismatch_behavior") == "drop_block"


def thought_signature(tool: str) -> str:
    return _short(("thought", tool))


def check_thought_signatures(request: Request, exempt: Collection[str]) -> None:
    """Gemini wants the first call of each step since the user last spoke to keep its signature."""
    for message in reversed(turns(request.parts)):
        if message[0].role == "user":
            return
        first = next((part for part in message if part.call), None)
        if not first or not first.call or first.call.id in exempt:
            continue
        if first.signature not in (thought_signature(first.call.name), _SKIP_VALIDATION):
            raise Refusal("thinking_binding", f"{first.path}: the function call is missing its thought_signature.")


def check_reasoning_content(request: Request, exempt: Collection[str]) -> None:
    """DeepSeek and Kimi want the field on each message that made calls, in earlier turns too. It may be empty."""
    if (request.body.get("thinking") or {}).get("type") == "disabled":
        return
    for part in request.parts:
        if not part.call or part.call.id in exempt:
            continue
        if request.body["messages"][part.turn].get("reasoning_content") is None:
            message = f"messages.{part.turn}: in thinking mode, tool calls must keep their `reasoning_content`."
            raise Refusal("thinking_binding", message)


def _short(value: object) -> str:
    return digest(value)[:5].hex()
