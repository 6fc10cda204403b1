"""What the command line hands to each benchmark."""

from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.harness.transcripts import LONG, Transcript


@dataclass(frozen=True)
class Settings:
    transcripts: list[Transcript]
    output: Path
    """The folder for the plot and for the peers' saved runs."""
    quick: bool = False
    reuse: bool = False
    locomo: Path | None = None
    embed: bool = False
    sets: dict[str, list[Transcript]] = field(default_factory=dict)
    """By name, for the table that sets kinds of work side by side."""
    tools: Path | None = None

    @property
    def long(self) -> list[Transcript]:
        """All of them if none is long."""
        return [each for each in self.transcripts if each.tokens >= LONG] or self.transcripts

    @property
    def short(self) -> list[Transcript]:
        return [each for each in self.transcripts if each.tokens < LONG]
