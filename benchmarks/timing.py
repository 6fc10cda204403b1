"""Does the moment of an edit follow the model's prices, and does it land where Anthropic's breakpoints can serve it?"""

from functools import partial

from msgspec.structs import replace

from benchmarks.harness.bots import anthropic_loop, openai_loop
from benchmarks.harness.offline import play_offline
from benchmarks.harness.replay import Ask, Replay
from benchmarks.harness.scores import USUAL, Run, bill, blind_share, cached_share, steps, summaries
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import millions, table
from ctxmw import Options
from ctxmw.integrations import anthropic, openai

WINDOW = 200_000
PRICES = {
    "read 0.025": replace(USUAL, cache_read=0.025),
    "read 0.1": USUAL,
    "read 0.5": replace(USUAL, cache_read=0.5, cache_write=1),
    "no cache": replace(USUAL, cache_read=1, cache_write=1),
    "double above 64,000": replace(USUAL, tier_tokens=64_000, tier_factor=2),
}


def run(settings: Settings) -> bool:
    """It fails if a conversation doesn't reach its end."""
    runs = [*_at_each_price(settings), *_on_each_api(settings)]
    for failure in filter(None, (each.failure for each in runs)):
        print(f"\nUnfinished: {failure}")
    return not any(each.failure for each in runs)


def _at_each_price(settings: Settings) -> list[Run]:
    """Each row is a policy that doesn't adapt, when read across. ctxmw's own bills are on the diagonal."""
    policies = {f"told {name}": Options(context_limit=WINDOW, prices=prices) for name, prices in PRICES.items()}
    policies['`economy="off"`'] = Options(context_limit=WINDOW, economy="off")
    played: list[Run] = []

    def row(name: str) -> list[object]:
        played.extend(runs := [play_offline(transcript, policies[name]) for transcript in settings.long])
        bills = (
            ("**{}**" if prices is policies[name].prices else "{}").format(millions(bill(runs, prices)))
            for prices in PRICES.values()
        )
        return [name, *_activity(runs), *bills]

    table("Bill (M) of each policy at each price", ["", "edits", "summaries", "blind", *PRICES], map(row, policies))
    return played


def _on_each_api(settings: Settings) -> list[Run]:
    bots = {
        "Chat Completions": _on_chat,
        "Messages, ctxmw's breakpoints": _on_messages,
        "Messages, the application's automatic caching": partial(_on_messages, cache_control={"type": "ephemeral"}),
    }
    played: list[Run] = []

    def row(name: str) -> list[object]:
        played.extend(runs := [Replay(transcript, WINDOW).play(bots[name]) for transcript in settings.long])
        warm = [call for call in steps(runs) if not call.is_cold]
        kinds = [c for c in warm if not c.follows_edit], [c for c in warm if c.follows_edit], summaries(runs)
        return [name, millions(bill(runs)), *_activity(runs), *map(cached_share, kinds)]

    header = ["", "bill (M)", "edits", "summaries", "blind", "cached: between edits", "at an edit", "in a summary"]
    table("Share of input read from a warm cache", header, map(row, bots))
    return played


def _activity(runs: list[Run]) -> list[object]:
    return [sum(call.follows_edit for call in steps(runs)), len(summaries(runs)), blind_share(runs)]


def _on_chat(replay: Replay) -> Ask:
    return openai_loop(replay, partial(openai.manage, context_limit=WINDOW))


def _on_messages(replay: Replay, **parameters: object) -> Ask:
    return anthropic_loop(replay, partial(anthropic.manage, context_limit=WINDOW), **parameters)
