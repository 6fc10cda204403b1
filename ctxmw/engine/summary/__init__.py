"""Compaction's text: getting a summary or notes from the model, and building the checkpoint around it.

- Asking the model: `summarise` and `notes`, with `prompts`. Checking its reply: `replies` and `verify`.
- `checkpoint` joins the summary to the parts that code writes, which no summariser can lose: `user_words`, the `ledger`
  of tool calls and the index of `names`.
- `user_words` decides which of the user's sentences are kept, and `selection` counts what they cost. A rule brings its
  `corrections`, and a short reply the words that it answered (`questions`). `quotes` stores the rules that the model
  quoted.
"""
