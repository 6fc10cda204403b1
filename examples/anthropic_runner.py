"""Anthropic's tool runner, reading more than the window holds.

The two marked lines are all that differs from the same bot without ctxmw.
"""

from anthropic import Anthropic, beta_tool

from ctxmw.integrations.anthropic import manage, runnable_recall_tool


@beta_tool
def read_log(day: int) -> str:
    """One day's log."""
    return "\n".join(f"day {day}, job {job}: finished in {day * job % 97} s" for job in range(200))


client, tools = Anthropic(), [read_log]

client = manage(client)  # ctxmw
tools.append(runnable_recall_tool())  # ctxmw

runner = client.beta.messages.tool_runner(
    model="claude-haiku-4-5",
    max_tokens=1_000,
    tools=tools,
    messages=[{"role": "user", "content": "Read the logs of days 1 to 30, and name the slowest job."}],
)
print(runner.until_done().content[-1].text)
