"""Every decision, with no I/O and no clock. Start at `turn`, which runs one model call.

The data:    `message`, `history`, `plan`, `view`, and the `draft` that holds them for one call.
The stages:  `repair`, `cap`, `prune`, `compact` with its `cuts` and `checkpoint`, and `recover`.
When:        `economy` and `timing` hide what would fit, to save money; `room` hides what doesn't.
What stays:  `working_set`, `carry`, `names`, `words`, and the ledger in `calls`.
Sizes:       `tokens` estimates, `counting` calibrates, and `budget` shares out.
"""
