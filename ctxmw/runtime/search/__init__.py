"""Search, for the `recall` tool and for memory.

`recall` answers the model: it asks a conversation's `archive` for `passages`, and lays them out as `excerpts`. The
archive finds exact matches through `escapes`, and ranks the rest with the `index`, which memory uses too.
"""
