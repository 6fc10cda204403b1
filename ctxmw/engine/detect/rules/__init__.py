"""Finds the user's standing rules, such as "Never push to main", so that they outlive any summary.

This is the safety net for a summariser that fails to quote them. A cue is a wording that suggests a rule, such as
"from now on", and a stem is the start of a content word, by which sentences on one subject are matched.

`cues` lists the cues of each language, and `score` rates a sentence by them. `find` applies the score to a message,
`changes` links each rule to its later corrections, and `locate` finds what a summariser did quote.
"""
