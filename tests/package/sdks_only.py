"""A pytest plugin that leaves the frameworks out of `tests.hosts`, for SDKs too old for them to import."""

import importlib
import importlib.util
import sys

# The package is made without running its `__init__`, which imports every host.
hosts = sys.modules["tests.hosts"] = importlib.util.module_from_spec(importlib.util.find_spec("tests.hosts"))
loop = importlib.import_module("tests.hosts.sdk_loop")
hosts.HOSTS = [loop.ChatBot, loop.ResponsesBot, loop.AnthropicBot]
