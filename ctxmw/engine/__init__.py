"""Every decision, with no I/O and no clock. Start at `pipeline`, which lists the stages of a model call.

A call:      `pipeline` prepares the request, `attempts` sends it and recovers from errors, and `finish` records it.
Its state:   Stages read a frozen `context` and return an edit. Only `state` applies one.
The data:    The `history` of `message`s, and the `plan` with its `edit_kinds`, together give the `view`.
             A plan names messages by `places`, and `plan_format` stores it.
`stages`:    `truncate`, `prune`, `compact` and the others, one file each.
`recovery`:  What `attempts` does about each kind of error, which `provider_errors` tells apart.
`deferral`:  Which tool definitions are sent, when there are too many.
`policy`:    Which results may be pruned (`retention`), and when that pays (`rent_or_buy`).
`detect`:    What a call did and whether its text still binds, from declarations, conventions and shape.
`summary`:   The model's notes and summaries, and the checkpoint around them.
Wording:     `stubs`, `truncation` and `layout` are how hidden, cut and re-laid-out text reads.
Sizes:       `tokens` estimates, `calibrate` corrects that by the provider's counts, and `budget` shares out.
"""
