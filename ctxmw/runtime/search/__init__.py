"""Search, for the `recall` tool and for memory.

`recall` answers the model: it asks a conversation's `archive` for `passages`, and lays them out as `excerpts`. The
archive finds the `exact` matches, and ranks the rest with the `index`, which memory and `tools` use too.
"""
