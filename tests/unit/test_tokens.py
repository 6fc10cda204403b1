import base64
import json
import random
import textwrap
import uuid
from pathlib import Path
from types import MappingProxyType

import bpe_openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxmw.engine.tokens import estimate, estimate_json

chance = random.Random(7)
PROSE = "The train was late again, so we walked along the river and talked about what to cook for the weekend. "
TEXTS = {
    "prose": PROSE * 8,
    "code": Path(textwrap.__file__).read_text(),
    "json": json.dumps([{"id": chance.randrange(10**5), "status": "open", "tags": ["a", "b"]} for _ in range(40)]),
    "base64": base64.b64encode(chance.randbytes(3000)).decode(),
    "hex": chance.randbytes(900).hex(),
    "digits": "".join(chance.choices("0123456789", k=900)),
    "uuids": "\n".join(str(uuid.UUID(bytes=chance.randbytes(16))) for _ in range(30)),
    "chinese": "火车又晚点了，所以我们沿着河边散步，商量周末做什么菜。" * 8,
    "japanese": "電車がまた遅れたので、川沿いを歩きながら週末に何を作るか話しました。" * 8,
    "korean": "기차가 또 늦어서 우리는 강을 따라 걸으며 주말에 무엇을 요리할지 이야기했다. " * 8,
    "russian": "Поезд снова опоздал, поэтому мы пошли вдоль реки и обсуждали, что приготовить на выходных. " * 8,
    "arabic": "تأخر القطار مرة أخرى، فمشينا بمحاذاة النهر وتحدثنا عما سنطبخه في نهاية الأسبوع. " * 8,
    "hindi": "ट्रेन फिर देर से आई, इसलिए हम नदी के किनारे चले और सप्ताहांत के खाने पर बात की। " * 8,
    "thai": "รถไฟมาสายอีกแล้ว เราจึงเดินเลียบแม่น้ำและคุยกันว่าจะทำอาหารอะไรในวันหยุด " * 8,
    "amharic": "የኢትዮጵያ ፌዴራላዊ ዲሞክራሲያዊ ሪፐብሊክ " * 8,
    "emoji": "🎉🚀😀🧪🍜🌧" * 40,
}


@pytest.mark.parametrize("name", TEXTS)
def test_each_kind_of_text_is_near_its_real_count(name):
    real = len(bpe_openai.get_encoding("o200k_base").encode_ordinary(TEXTS[name]))
    assert 0.85 <= estimate(TEXTS[name]) / real <= 1.25


def test_only_the_empty_text_is_free():
    assert estimate("") == 0


@given(st.text(st.characters(exclude_categories=()), min_size=1))
def test_any_text_costs_at_least_a_token_and_at_most_its_bytes(text):
    assert 1 <= estimate(text) <= 2 * len(text.encode("utf-8", "surrogatepass"))


@pytest.mark.parametrize("unit", [PROSE, "\0", "\ud800", "😀", "漢"])
def test_the_count_grows_in_proportion_at_every_size(unit):
    rate = estimate(unit * 200) / 200
    for repeats in (1_000, 1_025, 8_200, 500_000):
        assert estimate(unit * repeats) / repeats == pytest.approx(rate, rel=0.03)


@pytest.mark.parametrize("layout", ["at the end", "periodic"])
def test_sampling_finds_dense_parts_wherever_they_are(layout):
    prose, dense = (PROSE * 30)[:3000], TEXTS["base64"][:1000]
    text = prose * 640 + dense * 640 if layout == "at the end" else (prose + dense) * 640
    assert estimate(text) == pytest.approx(640 * (estimate(prose) + estimate(dense)), rel=0.06)


@pytest.mark.parametrize("value", [{"path": "src/app.py", "line": 12}, {"text": TEXTS["thai"]}, [PROSE] * 500, None])
def test_a_value_costs_what_its_json_does(value):
    assert estimate_json(value) == estimate(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def test_values_that_json_cannot_hold_still_count_their_text():
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    cycle = [PROSE]
    cycle.append(cycle)
    deep = [PROSE]
    for _ in range(5_000):
        deep = [deep]
    odd = [
        {(1, 2): PROSE},
        [PROSE, "\ud800"],
        [PROSE, Unprintable()],
        [PROSE, 10**5000],
        MappingProxyType({"a": PROSE}),
    ]
    for value in (cycle, deep, *odd):
        assert estimate_json(value) >= estimate(PROSE)
