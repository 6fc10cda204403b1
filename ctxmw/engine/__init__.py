"""Every decision, with no I/O and no clock. Start at `turn`, which runs one model call.

The data:    `message`, `history`, `plan`, `view`, and the `draft` that holds them for one call.
`stages`:    `repair`, `truncate`, `prune`, `compact` and `recover`. `room` orders them when the view doesn't fit.
`policy`:    What stays in view (`retention`), and when hiding the rest pays (`economy`).
`detect`:    What a call did and whether its text still binds, from declarations, conventions and shape.
`summary`:   The model's notes and summaries, and the checkpoint around them. `words` picks the user's words for it.
Wording:     `stubs`, `truncation` and `layout` are how hidden, cut and re-laid-out text reads.
Sizes:       `tokens` estimates, `counting` calibrates, and `budget` shares out.
"""
