"""What tool calls did: their impact, whether they failed, and the ledger of them."""
