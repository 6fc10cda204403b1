"""A hand-written tool loop on Chat Completions that reads more than the window holds.

The three marked lines are all that differs from the same bot without ctxmw.
"""

import json

from openai import OpenAI

from ctxmw.integrations.openai import manage, recall, recall_tool


def read_log(day: int) -> str:
    return "\n".join(f"day {day}, job {job}: finished in {day * job % 97} s" for job in range(200))


schema = {"type": "object", "properties": {"day": {"type": "integer"}}, "required": ["day"]}
tools = [{"type": "function", "function": {"name": "read_log", "description": "One day's log.", "parameters": schema}}]
functions = {"read_log": read_log}
client = OpenAI()

client = manage(client)  # ctxmw
tools.append(recall_tool())  # ctxmw
functions["recall"] = recall  # ctxmw

messages = [{"role": "user", "content": "Read the logs of days 1 to 30, and name the slowest job."}]
while True:
    answer = client.chat.completions.create(model="gpt-5-mini", messages=messages, tools=tools).choices[0].message
    messages.append(answer)
    if not answer.tool_calls:
        break
    for call in answer.tool_calls:
        result = functions[call.function.name](**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

print(answer.content)
