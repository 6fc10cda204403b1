"""The hosts as they are used with each family of providers."""

from importlib import import_module

from ctxmw.testing import FAMILIES
from tests.hosts.agno_agent import AgnoBot
from tests.hosts.bot import MODES
from tests.hosts.langchain_agent import LangChainBot
from tests.hosts.langchain_core_loop import ChatModelBot
from tests.testing.bedrock import bedrock_client

_AGNO_CLASSES = {
    "gemini": "openai.like.OpenAILike",
    "openrouter-claude": "openrouter.OpenRouter",
    "openrouter-gemini": "openrouter.OpenRouter",
    "deepseek": "deepseek.DeepSeek",
    "kimi": "moonshot.MoonShot",
    "groq": "groq.Groq",
    "xai": "xai.xAI",
    "ollama": "openai.like.OpenAILike",
    "vllm": "vllm.VLLM",
}
_LANGCHAIN_HOSTS = (LangChainBot, ChatModelBot)
# These tool loops fail without ctxmw too. `ChatOpenAI` drops the reasoning that the provider demands back, and Agno's
# classes for OpenAI's API rewrite a call's id.
_UNREACHED = {
    **dict.fromkeys(["gemini", "openrouter-gemini", "deepseek", "kimi"], _LANGCHAIN_HOSTS),
    "mistral": (AgnoBot,),
}

NOT_FOR_FAMILIES = {
    "it needs a model that ctxmw does not know": [
        "test_a_server_that_cuts_silently_is_noticed",
        "test_an_unknown_limit_is_said_once",
        "test_another_model_writes_the_summaries_within_its_own_window",
        "test_another_process_takes_the_next_turn_from_sqlite",
        "test_the_lower_of_context_limit_and_the_real_one_holds",
    ],
    "its history or its allowance is one that some families refuse without ctxmw too": [
        "test_a_damaged_history_is_repaired_in_the_view_alone",
        "test_a_rambling_summary_is_held_to_its_budget",
    ],
    "it expects an edit at the point where that pays at an unknown model's prices": [
        "test_a_call_that_copies_the_mark_of_a_shortened_argument_never_runs",
        "test_notes_that_are_written_within_a_streamed_call_stay_out_of_its_stream",
        "test_old_output_goes_and_leaves_its_names_while_a_file_in_use_stays",
        "test_old_screenshots_go_and_recall_shows_one_again",
        "test_only_what_can_be_recalled_is_hidden_to_save_money",
        "test_small_results_stay_and_a_stub_tells_how_its_call_ended",
        "test_text_that_the_model_had_to_fetch_again_stays_longer",
    ],
}
_CLOCK = "test_a_clock_in_the_prompt_is_said_once_and_costs_an_id_no_summary"
_ATTACHMENT = "test_recall_shows_a_users_attachment_that_was_compacted"
NOT_FOR_ONE_FAMILY = {
    # At a loopback address a plain client is not known to be OpenRouter's, so it is sent no breakpoints.
    "openrouter-claude": [
        "test_a_summary_call_is_read_from_the_cache",
        "test_a_summary_is_asked_for_with_the_tools_that_are_cached",
        "test_cached_tokens_count_once_and_spend_is_not_size",
        "test_compact_reads_from_the_cache",
        "test_notes_are_written_from_the_cached_prompt_and_then_stand_in_the_assistants_role",
        "test_pruning_comes_in_batches",
    ],
    # With no price for a cache, a clock costs nothing to warn of. The comparison of replies knows only long call ids.
    # A demand for alternating roles is learned from one rejection, which these tests don't allow.
    "mistral": [_CLOCK, _ATTACHMENT, "test_every_reply_and_chunk_is_as_it_was"],
    "vllm": [_ATTACHMENT, "test_old_framework_text_is_pruned_like_a_result"],
    # boto3 drops an error that is not in Bedrock's own envelope, and Bedrock never cuts a prompt silently.
    "bedrock": [
        "test_an_overflow_in_mid_run_is_survived_and_no_tool_runs_twice[in_a_gateways_words]",
        "test_a_first_call_far_over_an_unknown_limit_is_survived[truncate]",
    ],
    "groq": [_CLOCK, "test_a_document_is_not_cut_to_a_limit_that_is_only_assumed"],  # its limit is known
    # Its model is sent every definition, flagged, and loads them by reference, which tests/adapters covers.
    "anthropic": [
        "test_a_need_in_words_loads_a_batch",
        "test_a_summary_is_asked_for_with_the_tools_that_are_cached",
        "test_a_task_may_use_more_tools_than_fit_at_once",
        "test_the_application_may_decide",
        "test_tools_larger_than_the_window_are_found_and_run",
        "test_what_the_first_request_clearly_needs_comes_with_it",
    ],
}


def apis_of(host, family):
    """The APIs by which the host reaches the family."""
    if host in _UNREACHED.get(family, ()):
        return []
    served = (*host.apis, "converse") if host in (AgnoBot, *_LANGCHAIN_HOSTS) else host.apis
    return [api for api in FAMILIES[family].apis if api in served]


def modes_of(host, family):
    if family == "bedrock":  # it is served without streaming, and Agno's async calls need another package
        return ("sync",)
    if family == "gemini" and host is AgnoBot:  # which loses the signature of a streamed call
        return ("sync", "async")
    return MODES


def fitted(host, family):
    """The host with the framework's own model class for the family, where one is installed."""

    class Fitted(host):
        def build(self):
            if self.max_tokens and (known := self.provider.known_parameters):
                self.provider.known_parameters = {*known, "max_completion_tokens"}  # the bots' own name for it
            super().build()

        def make_model(self, model_id):
            if self.api == "converse":
                return _bedrock_model(self, model_id)
            settings = {"api_key": "unused", "max_retries": 0, "max_tokens": self.allowance}
            url = self.provider.anthropic_url if family == "groq" else self.provider.openai_url  # Groq's adds a path
            if host is AgnoBot and self.api == "chat" and family in _AGNO_CLASSES:
                module, _, name = f"agno.models.{_AGNO_CLASSES[family]}".rpartition(".")
                return getattr(import_module(module), name)(id=model_id, base_url=url, **settings)
            if host in _LANGCHAIN_HOSTS and family == "groq":
                return import_module("langchain_groq").ChatGroq(model=model_id, base_url=url, **settings)
            return super().make_model(model_id)

        def add(self, messages):
            made_up = [call.id for message in messages for call in message.calls]
            self.provider.handwritten_calls = {*self.provider.handwritten_calls, *made_up}
            super().add(messages)

    return Fitted


def _bedrock_model(bot, model_id):
    client = bedrock_client(bot.provider)
    if isinstance(bot, AgnoBot):
        return import_module("agno.models.aws").AwsBedrock(id=model_id, client=client, max_tokens=bot.allowance)
    settings = {"client": client, "bedrock_client": client, "region_name": "us-east-1", "max_tokens": bot.allowance}
    return import_module("langchain_aws").ChatBedrockConverse(model=model_id, **settings)
