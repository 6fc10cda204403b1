"""The fake provider binds thinking to its prefix by default, so the suite's usual model is published as doing so.

Nothing else is known of `test-model`. For a model that is wholly unknown, use any other made-up name.
"""

from ctxmw.runtime.models import table

table.ROWS += (table.Row({"reasoning": "bound"}, "ctxmw/testing/thinking.py", "test-model"),)
