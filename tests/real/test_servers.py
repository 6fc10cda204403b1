import openai
import pytest


def test_postgres_keeps_what_another_connection_wrote(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as writer:
        writer.execute("create table smoke as select 'héllo' as greeting")
    with psycopg.connect(postgres_url) as reader:
        assert reader.execute("select greeting from smoke").fetchall() == [("héllo",)]


def test_llama_server_answers_sensibly_and_refuses_an_overflow(llama_server):
    client = openai.OpenAI(base_url=llama_server.openai_url, api_key="unused")

    def ask(text):
        messages = [{"role": "user", "content": text}]
        response = client.chat.completions.create(model=llama_server.model, messages=messages, max_tokens=20)
        return response.choices[0].message.content

    assert "Paris" in ask("What is the capital of France?")
    with pytest.raises(openai.BadRequestError, match=str(llama_server.window)):
        ask("word " * llama_server.window)
