"""The `ctxmw` command."""

import io
import logging
import sys

from ctxmw.runtime.extras import needs


def main() -> None:
    # The commands report what happened themselves, so the library's warnings would only repeat it.
    logging.getLogger("ctxmw").addHandler(logging.NullHandler())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console that is not UTF-8 must not crash on a conversation
    try:
        with needs("cli"):
            from ctxmw.cli.app import app

            app(prog_name="ctxmw")
    except ImportError as error:
        print(f"ctxmw: {error}", file=sys.stderr)
        sys.exit(2)
