import shutil
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from agno.knowledge.embedder.base import Embedder as AgnoEmbedder
from langchain_core.embeddings import DeterministicFakeEmbedding

from ctxmw.runtime.search import embedding
from ctxmw.runtime.search.embedding import LocalEmbedder, as_embedder
from tests.embedders import by_topic, local_embedder


@dataclass
class AgnoTopics(AgnoEmbedder):
    id: str = "topics-1"

    def get_embedding(self, text):
        return by_topic([text])[0]


async def asynchronous(texts):
    return by_topic(texts)


@pytest.mark.parametrize("value", [DeterministicFakeEmbedding(size=8), AgnoTopics(), by_topic])
def test_each_kind_of_embedder_gives_unit_vectors_that_match_their_own_text(value):
    embedder = as_embedder(value)
    dog, car = embedder.documents(["dog", "car"]) @ embedder.query("dog")
    assert dog == pytest.approx(1) and car < 0.99


def test_two_models_of_one_class_have_different_names():
    assert as_embedder(AgnoTopics(id="small")).name != as_embedder(AgnoTopics(id="large")).name


@pytest.mark.parametrize("value", ["text-embedding-3-small", AgnoTopics, asynchronous])
def test_anything_else_is_refused_with_the_fix(value):
    with pytest.raises(TypeError, match="LocalEmbedder"):
        as_embedder(value)


@pytest.mark.parametrize("reply", [None, [], [[]], [1.0, 2.0], [[1.0], [2.0]], [[float("nan")]], "text"])
def test_a_malformed_reply_is_logged_and_gives_no_vector(reply, caplog):
    assert as_embedder(lambda texts: reply).query("x") is None
    assert "words alone" in caplog.text


def test_a_failure_is_logged_without_the_text(caplog):
    assert as_embedder(lambda texts: int(texts[0])).query("my diagnosis") is None
    assert "ValueError" in caplog.text and "diagnosis" not in caplog.text


def test_an_embedder_that_is_slow_to_fail_is_left_alone_for_a_while(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(embedding, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    def time_out(texts):
        clock[0] += 10
        raise TimeoutError

    embedder = as_embedder(time_out)
    assert [embedder.query("x") for _ in range(5)] == [None] * 5 and clock == [10]
    clock[0] = 100
    assert embedder.query("x") is None and clock == [110]


def test_a_downloaded_model_loads_without_asking_the_hub(monkeypatch):
    name = local_embedder().name
    from ctxmw.runtime.search import onnx_model

    monkeypatch.delattr(onnx_model, "hf_hub_download")
    onnx_model._load.cache_clear()
    assert LocalEmbedder(name).query("hello") is not None


def test_a_model_that_changes_its_size_is_not_compared_with_itself():
    embedder = as_embedder(lambda texts: [[1.0] * len(texts[0])])
    assert embedder.query("ab") is not None and embedder.query("abc") is None


def test_the_local_model_reads_a_folder_once_and_takes_any_text(tmp_path):
    from_hub = local_embedder()
    from huggingface_hub import hf_hub_download

    for name in ("tokenizer.json", "onnx/model.onnx"):
        shutil.copy(hf_hub_download(from_hub.name, name), tmp_path)
    LocalEmbedder(tmp_path)
    (tmp_path / "model.onnx").unlink()
    texts = ["", "\0\ud800", "word " * 5000]
    assert LocalEmbedder(tmp_path).documents(texts) == pytest.approx(from_hub.documents(texts))
