import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxmw.engine.provider_errors.classify import Verdict, classify, rejects_role_order
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.engine.provider_errors.retryable import objects_to_request
from tests.unit.raising import refusing_server

OTHER, RATE, PAYLOAD = Verdict("other"), Verdict("rate_limit"), Verdict("payload")
TOO_LONG = "Your prompt of 9,100 tokens is larger than the context window of 8,192 tokens."
CASES = [
    (400, TOO_LONG, Verdict("overflow", 8192, 9100)),
    (400, "Sorry, that conversation is too long for this model.", Verdict("overflow")),
    (400, "Context limit is 32k tokens; got 40100", Verdict("overflow", 32000, 40100)),
    (400, "This chat history would use 70211/65536 tokens", Verdict("overflow", 65536, 70211)),
    (400, "The input overshoots: it exceeds the context size by 4100 tokens", Verdict("overflow")),
    (400, "请求的上下文超过了模型上限", Verdict("overflow")),
    (500, "upstream said: context window exceeded (limit 4096)", Verdict("overflow", 4096)),
    (413, "Request too big for tiny-1. At most 6000 tokens are accepted.", Verdict("overflow", 6000)),
    (400, "Input plus max_tokens won't fit the context: 7000 + 2000 > 8192", Verdict("output_budget", 8192, 7000)),
    (
        400,
        "Context length 8192 exceeded. Sent 5000 in the messages, 900 in the tools, 4000 for the completion.",
        Verdict("output_budget", 8192, 5900),
    ),
    (
        400,
        "Context length 8192 exceeded. Sent 9000 in the messages, 4000 for the completion.",
        Verdict("overflow", 8192, 9000),
    ),
    (400, "max_tokens (90000) is greater than the context length of 32768", Verdict("output_budget", 32768)),
    (400, "'messages': array too long; the maximum length is 2048, got 2050", Verdict("overflow")),
    (400, "Invalid 'input': array too long; the maximum length is 16384", Verdict("overflow")),
    (400, "The context window is full. Try again in 5 seconds.", Verdict("overflow")),
    (422, "messages: List should have at most 1000 items, not 1200", Verdict("overflow")),
    (413, "This history passes the 500-message limit", Verdict("overflow")),
    (400, "'messages[3].tool_calls': array too long; the maximum length is 128", OTHER),
    (400, "'input[7].content': array too long, expected maximum length 0", Verdict("thinking_binding")),
    (
        400,
        "Die Anfrage ist zu lang: 140.000 Tokens, erlaubt sind maximal 128.000.",
        Verdict("overflow", 128000, 140000),
    ),
    (400, "La requête dépasse le contexte maximal (32 768 jetons).", Verdict("overflow", 32768)),
    (400, "Превышена максимальная длина контекста", Verdict("overflow")),
    (400, "入力トークン数が上限を超えています", Verdict("overflow")),
    (400, "Die Anfrage überschreitet die Tokens pro Minute", RATE),
    (400, "每分钟token数超过限制", RATE),
    (400, "Token limit exceeded. Retry after 30 seconds.", RATE),
    (400, "You sent too many messages, slow down", RATE),
    (400, "Das Token ist abgelaufen", OTHER),
    (400, "max_tokens must be at most 8192, which is less than the context_window", OTHER),
    (413, "Payload too large", PAYLOAD),
    (400, "An attachment is bigger than 10 MB", PAYLOAD),
    (400, "A tool_result appeared with no tool_use before it", Verdict("pairing")),
    (400, "Tool call c1 has not been answered", Verdict("pairing")),
    (400, "The signature of a thinking block does not verify", Verdict("thinking_binding")),
    (400, "reasoning_content is required on the assistant's tool call", Verdict("thinking_binding")),
    (429, "Prompt too large for your 20000 tokens per minute", RATE),
    (413, "Too many input tokens this hour: rate limit of 6000 reached", RATE),
    (400, "max_tokens must be at most 4096, and 9000 is too large", OTHER),
    (400, "Too many tokens requested: the model writes up to 2048 output tokens", OTHER),
    (400, "tools[2].description is too long for the request's 1024 tokens", OTHER),
    (402, "A prompt of 9000 tokens exceeds what your credit covers", OTHER),
    (401, "The access token in this request has exceeded its lifetime", OTHER),
    (504, "Request timed out: exceeded 60 s before the first token", OTHER),
    (500, "context deadline exceeded", OTHER),
    (500, "out of memory while allocating context size 131072", OTHER),
    (400, "context_window must be a number, but it was blank", OTHER),
]
ROUTES = [
    f"{host}{mode}"
    for host in ("openai", "anthropic", "langchain-openai", "langchain-anthropic", "agno-openai", "agno-claude")
    for mode in ("", " stream")
] + ["langchain-responses stream", "google-genai", "ollama"]


@pytest.fixture(scope="module")
def refuser():
    with refusing_server() as server:
        yield server


def body(message, **fields):
    return {"type": "error", "error": {"type": "invalid_request_error", "code": "bad", "message": message, **fields}}


@pytest.mark.parametrize("route", ROUTES)
def test_the_verdict_is_the_same_whoever_raises_it(refuser, route):
    verdicts = {message: classify(refuser.error(route, status, body(message))) for status, message, _ in CASES}
    assert verdicts == {message: verdict for _, message, verdict in CASES}


@pytest.mark.parametrize("route", ROUTES)
def test_a_code_is_enough(refuser, route):
    error = refuser.error(route, 400, body("No.", code="context_length_exceeded"))
    assert classify(error) == Verdict("overflow")


@pytest.mark.parametrize("route", ["openai", "anthropic", "langchain-openai", "agno-openai"])
@pytest.mark.parametrize(("status", "kind"), [(400, "overflow"), (413, "payload"), (429, "rate_limit"), (500, "other")])
def test_without_a_body_the_status_decides(refuser, route, status, kind):
    assert classify(refuser.error(route, status, "")).kind == kind


def test_a_body_in_an_unknown_shape_is_not_a_missing_body():
    assert classify(ProviderFailure(400, {"temperature": ["must be below 2"]})) == OTHER


def test_counts_are_read_from_fields(refuser):
    error = refuser.error("openai", 400, body("does not fit the context size", n_ctx=2048, n_prompt_tokens=3001))
    assert classify(error) == Verdict("overflow", 2048, 3001)


def test_a_gateway_s_copy_of_the_upstream_body_is_read(refuser):
    relayed = body("Provider returned an error", metadata={"raw": f'{{"error": {{"message": "{TOO_LONG}"}}}}'})
    assert classify(refuser.error("openai", 400, relayed)) == Verdict("overflow", 8192, 9100)


@pytest.mark.parametrize("route", ["openai", "langchain-anthropic", "agno-openai", "agno-claude", "ollama"])
def test_an_echo_of_the_user_s_words_is_no_evidence(refuser, route):
    echo = {"detail": [{"msg": "Field required", "input": {"role": "user", "content": TOO_LONG}}]}
    assert classify(refuser.error(route, 422, echo)) == OTHER


def test_a_botocore_error_is_read_from_its_response():
    def client_error(status, code, message):
        error = Exception("An error occurred")
        error.response = {"Error": {"Code": code, "Message": message}, "ResponseMetadata": {"HTTPStatusCode": status}}
        return error

    assert classify(client_error(400, "ValidationException", TOO_LONG)) == Verdict("overflow", 8192, 9100)
    assert classify(client_error(400, "ThrottlingException", "Too many tokens")) == RATE


def test_an_error_raised_while_handling_an_overflow_is_not_one():
    error = KeyError("logger")
    error.__context__ = ProviderFailure(400, TOO_LONG)
    assert classify(error) == OTHER
    error.__cause__ = error.__context__
    assert classify(error).kind == "overflow"


def test_a_loop_of_causes_ends():
    first, second = ValueError("a"), ValueError("b")
    first.__cause__, second.__cause__ = second, first
    assert classify(first) == OTHER


def test_a_task_group_s_only_error_is_judged():
    assert classify(ExceptionGroup("tasks", [ProviderFailure(400, TOO_LONG)])).kind == "overflow"


@pytest.mark.parametrize(
    "text", ["Search tool error: the prompt is too long", "We should fix that context overflow now"]
)
def test_talk_about_an_overflow_is_not_one(text):
    assert classify(RuntimeError(text)) == OTHER


def test_message_content_is_refused():
    with pytest.raises(TypeError, match="not a str"):
        classify(TOO_LONG)


def test_a_failure_that_came_as_data_keeps_its_account():
    failure = pickle.loads(pickle.dumps(ProviderFailure(200, {"response": body(TOO_LONG)})))
    assert TOO_LONG in str(failure)
    assert classify(failure) == Verdict("overflow", 8192, 9100)


def test_an_exception_that_cannot_be_printed_is_other():
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    assert classify(Unprintable()) == OTHER


@pytest.mark.parametrize("filler", ["input tokens ", "9", "[", "\ud800\0"])
def test_a_huge_body_is_judged_by_its_start(filler):
    assert classify(ProviderFailure(400, f"{TOO_LONG}\n{filler * 2_000_000}")).kind == "overflow"


@given(
    st.recursive(
        st.text() | st.integers() | st.none(),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["error", "message", "n_ctx", 3]), inner),
        max_leaves=8,
    )
)
def test_any_body_with_a_payment_status_is_other(anything):
    assert classify(ProviderFailure(402, anything)) == OTHER


@pytest.mark.parametrize("route", ["openai", "agno-claude stream", "ollama"])
@pytest.mark.parametrize(
    ("message", "roles"),
    [
        ("tiny:1b does not support tools", False),
        ("Template error: roles have to alternate between user and assistant", True),
        ("The dialogue has to begin with a user turn", True),
        ("Got an unexpected role 'user' after a tool's turn", True),
        (TOO_LONG, False),
    ],
)
def test_a_refusal_of_the_order_of_roles_is_told_apart(refuser, route, message, roles):
    assert rejects_role_order(refuser.error(route, 400, body(message))) == roles


@pytest.mark.parametrize("route", ["openai", "agno-claude stream", "ollama"])
def test_an_objection_to_the_request_is_told_from_what_no_other_request_would_cure(refuser, route):
    def objects(status, message):
        return objects_to_request(refuser.error(route, status, body(message)))

    assert objects(400, "Diese Anfrage gefällt uns nicht.")
    assert not objects(400, "The prompt was flagged by our moderation system.")
    assert not objects(400, "API key not valid. Please pass a valid one.")
    assert not objects(400, "That question violates our terms of service.")
    assert not objects(400, "This organization has been disabled.")
    assert not objects(400, "Your credit balance is too low.")
    assert not objects(400, "You have used up your requests per minute.")


@pytest.mark.parametrize(
    ("error", "objects"),
    [
        (ProviderFailure(404, "No endpoint takes these parameters."), True),
        (ProviderFailure(500, "tools param requires --jinja flag"), True),
        (ProviderFailure(None, {"type": "overloaded_error", "message": "Try later."}), False),
        *((ProviderFailure(status, "No."), False) for status in (401, 403, 408, 409, 429, 500, 503)),
        # As langchain-openai raises an error that OpenRouter sends with status 200.
        *((ValueError({"message": "Provider returned error", "code": code}), code == 400) for code in (400, 429, 502)),
        (NotImplementedError(), True),
        (UnicodeError("The reply could not be read."), False),
        (ConnectionResetError(), False),
        (KeyError("user"), False),
    ],
)
def test_an_objection_is_told_by_its_status_or_else_by_who_raised_it(error, objects):
    assert objects_to_request(error) == objects
