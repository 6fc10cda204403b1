"""Heuristics that judge text and tool calls. They are pure functions, and know nothing of plans or views.

- What a call changed: `side_effects`, from `declarations`, `verbs`, `shell` and `sql_http`.
- Whether it failed: `outcomes`. Which files and records it is about: `mentions`.
- Whether its result is a skill, a to-do list or a person's answer: `standing`, from `conventions`.
- Which part of a message the user typed: `injected`, `pasted`, `labels`, `retrieved` and `sentences`.
- Which of those sentences are standing rules: `rules`.
- Whether the model copied one of our placeholders: `marks`.
"""
