"""A tool loop on a LangChain chat model, with no agent framework, that reads more than the window holds.

The two marked lines are all that differs from the same bot without ctxmw.
"""

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from ctxmw.integrations.langchain_core import manage, recall_tool


@tool
def read_log(day: int) -> str:
    """One day's log."""
    return "\n".join(f"day {day}, job {job}: finished in {day * job % 97} s" for job in range(200))


model, tools = ChatOpenAI(model="gpt-5-mini"), [read_log]

model = manage(model)  # ctxmw
tools.append(recall_tool())  # ctxmw

bound, by_name = model.bind_tools(tools), {each.name: each for each in tools}
messages = [HumanMessage("Read the logs of days 1 to 30, and name the slowest job.")]
while True:
    messages.append(answer := bound.invoke(messages))
    if not answer.tool_calls:
        break
    messages += [by_name[call["name"]].invoke(call) for call in answer.tool_calls]

print(answer.text)
