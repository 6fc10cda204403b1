"""What the demo's agents are asked to do: read many files, then quote a line from an early one."""

import re
import sysconfig
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ctxmw.cli.errors import BadInput
from ctxmw.engine.tokens import estimate

SYSTEM = "You review files. After reading each one, note in a sentence or two what it holds, then read the next."

_PACKAGES = ("asyncio", "concurrent", "email", "importlib", "json", "logging", "multiprocessing", "wsgiref", "xml")
_MOST_FILES = 40
_MOST_BYTES = 2**20
_SMALLEST_FILE = 300
_WORD = re.compile(r"\w{6,40}")


@dataclass(frozen=True)
class Task:
    source: str
    files: dict[str, str]
    word: str
    """It occurs once in all the files."""
    file: str
    line: str

    @property
    def request(self) -> str:
        return "Read these files with read_file, one at a time and in order:\n" + "\n".join(self.files)

    @property
    def question(self) -> str:
        return f'Without reading it again: quote exactly the line of {self.file} that contains "{self.word}".'

    def read_file(self, name: str) -> str:
        """Return the text of one of the listed files."""
        return self.files.get(name, f"There is no file {name!r}.")


def make_task(folder: Path | None, window: int) -> Task:
    root = folder or Path(sysconfig.get_path("stdlib"))
    source = f"the folder {root.resolve().name}" if folder else "Python's standard library"
    if not root.is_dir():
        raise BadInput(f"{root}: it is not a folder")
    files: dict[str, str] = {}
    for path in (
        _paths(root) if folder else (path for name in _PACKAGES for path in sorted((root / name).rglob("*.py")))
    ):
        with suppress(OSError, UnicodeDecodeError):
            text = path.read_text(encoding="utf-8") if path.stat().st_size < _MOST_BYTES else ""
            if _SMALLEST_FILE < estimate(text) < window // 5 and "\0" not in text:
                files[path.relative_to(root).as_posix()] = text
        if len(files) == _MOST_FILES:
            break
    if (total := sum(map(estimate, files.values()))) < window * 3 // 2:
        raise BadInput(
            f"{source} has {total:,} tokens in text files of up to {window // 5:,}, too few to overflow a window of "
            f"{window:,}. Give another folder or --context-limit."
        )
    return Task(source, files, *_detail(files))


def _paths(root: Path) -> Iterator[Path]:
    """Hidden files and links are left out: with a real model, what is read is sent away."""
    for path in sorted(root.iterdir()):
        if path.name.startswith(".") or path.is_symlink():
            continue
        with suppress(OSError):
            yield from _paths(path) if path.is_dir() else [path] if path.is_file() else []


def _detail(files: dict[str, str]) -> tuple[str, str, str]:
    """A word, its file and its line, from as early a file as has one."""
    counts = Counter(word for text in files.values() for word in _WORD.findall(text))
    everything = "\n".join([*files, *files.values()])
    for name, text in files.items():
        lines = [line.strip() for line in text.splitlines()[3:] if 30 < len(line.strip()) < 100]
        for line in sorted(lines, key=lambda line: " = " not in line):
            for word in _WORD.findall(line):
                if counts[word] == 1 and everything.count(word) == 1:
                    return word, name, line
    raise BadInput("the files have no line that could be asked for: no word occurs only once")
