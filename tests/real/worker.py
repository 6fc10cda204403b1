"""One worker of a web application: reads a turn from each line, and answers it with an agent built for that request."""

import json
import sys

from tests.adapters.playing import page

OPTIONS = {"context_limit": 4_000, "background": False}


def langchain_agent(openai_url, checkpointer=None, **options):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from ctxmw.integrations.langchain import ContextMiddleware

    model = ChatOpenAI(model="m", base_url=openai_url, api_key="unused")
    return create_agent(model, [page], middleware=[ContextMiddleware(**OPTIONS, **options)], checkpointer=checkpointer)


def with_checkpointer(url, openai_url, conversation, text, history):
    from langgraph.checkpoint.postgres import PostgresSaver

    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        langchain_agent(openai_url, saver).invoke({"messages": [text]}, {"configurable": {"thread_id": conversation}})


def with_store(url, openai_url, conversation, text, history):
    """The client keeps the history."""
    from langchain_core.messages import convert_to_openai_messages

    agent = langchain_agent(openai_url, store=for_sqlalchemy(url))
    result = agent.invoke({"messages": [*history, text]}, {"configurable": {"thread_id": conversation}})
    return convert_to_openai_messages(result["messages"])


def with_agno(url, openai_url, conversation, text, history):
    from agno.agent import Agent
    from agno.db.postgres import PostgresDb
    from agno.models.openai import OpenAIChat

    from ctxmw.integrations.agno import manage

    db, model = PostgresDb(db_url=for_sqlalchemy(url)), OpenAIChat(id="m", base_url=openai_url, api_key="unused")
    agent = Agent(model=model, tools=[page], db=db, telemetry=False)
    manage(agent, full_history=True, **OPTIONS).run(text, session_id=conversation)
    db.db_engine.dispose()


def for_sqlalchemy(url):
    return url.replace("postgresql://", "postgresql+psycopg://")


if __name__ == "__main__":
    answer = {"checkpointer": with_checkpointer, "store": with_store, "agno": with_agno}[sys.argv[1]]
    replies, sys.stdout = sys.stdout, sys.stderr  # Agno logs to stdout
    for line in sys.stdin:
        print(json.dumps(answer(*sys.argv[2:], *json.loads(line))), file=replies, flush=True)
