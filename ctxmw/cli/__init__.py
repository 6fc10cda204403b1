"""The `ctxmw` command."""

import logging
import sys

from ctxmw.runtime.extras import needs


def main() -> None:
    # The commands report what happened themselves, so the library's warnings would only repeat it.
    logging.getLogger("ctxmw").addHandler(logging.NullHandler())
    try:
        with needs("cli"):
            from ctxmw.cli.app import app
        app(prog_name="ctxmw")
    except ImportError as error:
        sys.exit(f"ctxmw: {error}")
