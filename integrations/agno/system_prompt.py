"""Split the system prompt from the history. The examples of `additional_input` are part of it, and never compacted."""

from agno.models.message import Message


def split_prompt(messages: list[Message], examples: int) -> tuple[list[Message], list[Message]]:
    """The system messages with so many examples after them, and the history."""
    length = next((i for i, m in enumerate(messages) if m.role not in ("system", "developer")), len(messages))
    if not examples:
        return messages[:length], messages[length:]
    length += sum(not message.from_history for message in messages[length : min(length + examples, len(messages) - 1)])
    return messages[:length], _without_copies(messages[:length][-examples:], messages[length:])


def _without_copies(examples: list[Message], messages: list[Message]) -> list[Message]:
    """Agno stores the examples with every run, ahead of its request. The prompt has them once already."""
    wanted = [(message.role, message.content) for message in examples]
    stored = [(message.role, message.content) if message.from_history else None for message in messages]
    kept: list[Message] = []
    position, count = 0, len(wanted)
    while position < len(messages):
        is_copy = count and stored[position : position + count] == wanted and position + count < len(messages)
        if is_copy and (request := stored[position + count]) and request[0] == "user":
            position += count
        kept.append(messages[position])
        position += 1
    return kept
