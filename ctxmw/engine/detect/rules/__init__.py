"""Finds the user's standing rules, such as "Never push to main", so that they outlive any summary.

This is the safety net for a summariser that fails to quote them. `cues` holds the wordings of each language as data,
and only `score` reads them. `find` applies the score to a message, `changes` links each rule to its later corrections,
and `locate` finds what a summariser did quote.
"""
