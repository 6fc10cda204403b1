"""What can be told about tool calls: their side effects, their outcomes, and whether their text still binds."""
