"""Reading a provider's error.

`failure` digs its text out of the exception, and `spelling` normalises that. `classify` says what was wrong, with the
sizes that `figures` reads. `retryable` says whether a different request might pass.
"""
