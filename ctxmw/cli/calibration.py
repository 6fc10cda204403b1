"""Sizes as the provider counted them. Where a file records its calls' usage, that outranks our estimate."""

from itertools import accumulate, pairwise
from typing import NamedTuple

from ctxmw.cli.transcript import Spent, Transcript
from ctxmw.engine.history import History
from ctxmw.engine.message import Message
from ctxmw.engine.tokens import estimate

GAP = Message("assistant", "[Earlier messages were removed here so that the conversation fits.]")
"""What `repair` leaves where it cut."""
DRIFT = 0.2
"""How far one call's count strays from the calibrated estimate when nothing but the tokenizer differs."""

_SHORTENED = " characters cut]"
"""From the mark that `repair` leaves in a text."""
_LEAST_GROWTH = 200
"""Over fewer tokens, the ratio of two sizes says more about the framing of messages than about their text."""
_LOWEST_SCALE, _HIGHEST_SCALE = 0.4, 4.0
"""No tokenizer is further from the estimate. Beyond these, the request held other text than the file does."""
_USUAL_HIGHEST_SCALE = 1.3
"""As in real logs of Claude. Where the scale can't be measured, the rest of a count is taken for unlogged text."""


class Calibration(NamedTuple):
    sent: int
    """The size of the host's next request, without ctxmw."""
    scale: float = 1.0
    """The provider's tokens for each of the estimate's."""
    unlogged: int = 0
    """The provider's tokens for what the file lacks, which is mostly the system prompt and the tools."""
    is_measured: bool = False
    spent: dict[int, Spent] = {}  # noqa: RUF012
    """The recorded calls, if they were made with this history and without ctxmw."""

    def counted(self, estimated: int) -> int:
        """Of a whole request."""
        return self.unlogged + round(self.scale * estimated)


def calibrate(transcript: Transcript, history: History) -> Calibration:
    preamble = sum(transcript.preamble_tokens)
    sizes = list(accumulate(history.tokens, initial=preamble))
    sent = preamble + estimate(transcript.own_summary) + sizes[-1] - sizes[transcript.sent_from]
    inputs = {ref: spent.usage.input for ref, spent in sorted(transcript.spent.items()) if ref}
    if not inputs or transcript.plan is not None:  # with a plan, the counts are of ctxmw's views
        return Calibration(sent)
    cuts = list(accumulate(map(_marks_a_cut, history.messages), initial=0))
    # Growth from call to call is free of the unlogged part. Where there was too little, the host had hidden something.
    steps = [(inputs[b] - inputs[a], sizes[b] - sizes[a]) for a, b in pairwise(inputs) if cuts[a] == cuts[b]]
    steps = [(counted, estimated) for counted, estimated in steps if counted >= _LOWEST_SCALE * estimated]
    first, last = min(inputs), max(inputs)
    if (growth := sum(estimated for _, estimated in steps)) >= _LEAST_GROWTH:
        scale = min(sum(counted for counted, _ in steps) / growth, _HIGHEST_SCALE)
    elif cuts[-1] or inputs[first] < _LOWEST_SCALE * sizes[first]:
        return Calibration(sent)
    else:
        scale = min(inputs[first] / sizes[first], _USUAL_HIGHEST_SCALE)
    if cuts[-1]:  # the counts that remain were made before the cut
        return Calibration(round(scale * sent), scale, is_measured=True)
    at_first, at_last = (round(inputs[ref] - scale * sizes[ref]) for ref in (first, last))
    # An application that trims its history leaves early counts that hold the trimmed part too.
    unlogged = max(0, min(at_first, at_last if at_last > 0 else at_first, *inputs.values()))
    is_whole = inputs[last] >= (1 - DRIFT) * max(sizes[last], *inputs.values()) and not transcript.sent_from
    if at_last < 0 and is_whole:  # some growth was reasoning, which the provider forgets when its turn ends
        scale = max((inputs[last] - unlogged) / sizes[last], _LOWEST_SCALE)
    if last >= transcript.compacted_at:
        sent = inputs[last] + round(scale * (sizes[-1] - sizes[last]))
    else:
        sent = unlogged + round(scale * sent)
    return Calibration(sent, scale, unlogged, True, transcript.spent)


def _marks_a_cut(message: Message) -> bool:
    return message.text == GAP.text or _SHORTENED in message.text
