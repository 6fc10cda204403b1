import base64
import io
import random
import struct
import wave
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ctxmw.engine.tokens import estimate
from ctxmw.formats.media import measure

FORMS = {
    "bytes": lambda raw: raw,
    "base64": lambda raw: base64.b64encode(raw).decode(),
    "data URL": lambda raw: "data:application/octet-stream;base64," + base64.b64encode(raw).decode(),
    "URL-safe": lambda raw: base64.urlsafe_b64encode(raw).decode().rstrip("="),
    "wrapped": lambda raw: base64.encodebytes(raw).decode(),
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


def picture(size, format="PNG", mode="RGB", **options):
    file = io.BytesIO()
    Image.new(mode, size).save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {"format": "PNG"},
        {"format": "GIF"},
        {"format": "JPEG"},
        {"format": "JPEG", "progressive": True, "icc_profile": b"\xff\xc0" * 70_000},
        {"format": "WEBP"},
        {"format": "WEBP", "lossless": True},
        {"format": "WEBP", "mode": "RGBA"},
    ],
    ids=lambda options: "-".join([options["format"], *list(options)[1:]]),
)
def test_an_image_is_counted_by_its_pixels(form, options):
    assert measure("image", form(picture((560, 281), **options))).tokens == 20 * 11


def test_an_image_costs_no_more_than_a_provider_scales_it_to():
    assert measure("image", picture((6000, 4000), mode="1")).tokens == 4_784


def test_bytes_are_those_on_the_wire():
    raw = picture((64, 64))
    encoded = base64.b64encode(raw).decode()
    assert measure("image", raw).bytes == measure("image", encoded).bytes == len(encoded)


@pytest.mark.parametrize("kind", ["image", "document", "audio", "video"])
@pytest.mark.parametrize("reference", [None, "https://example.com/a", "gs://bucket/a", "file-abc123"])
def test_content_kept_elsewhere_costs_tokens_but_no_bytes(kind, reference):
    media = measure(kind, reference)
    assert media.tokens == measure(kind, None).tokens > 1_000
    assert not media.bytes


@pytest.mark.parametrize("pages", [1, 7, 60])
def test_a_pdf_is_counted_by_its_pages(form, pages):
    pdf = picture((9, 9), "PDF", save_all=True, append_images=[Image.new("RGB", (9, 9))] * (pages - 1))
    assert measure("document", form(pdf)).tokens == pages * 2_500


def test_a_compressed_page_tree_is_found_and_bookmarks_are_not_pages():
    objects = zlib.compress(b"<</Type/Outlines/Count 90>> <</Type/Pages/Count 12/Kids[4 0 R]>>")
    pdf = b"%PDF-1.7\n" + bytes(3_000_000) + b"1 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\n" + objects
    assert measure("document", pdf).tokens == 12 * 2_500


def test_a_text_document_is_counted_as_text(form):
    text = "The parcel left the depot on Monday morning.\n" * 900
    assert measure("document", form(text.encode())).tokens == pytest.approx(estimate(text), rel=0.03)
    assert measure("document", text).tokens == estimate(text)


def recordings(seconds):
    wav = io.BytesIO()
    with wave.open(wav, "wb") as file:
        file.setparams((1, 2, 22_050, 0, "NONE", ""))
        file.writeframes(bytes(44_100 * seconds))
    yield wav.getvalue()
    yield b"ID3\4\0\0\0\0\x02\x01" + bytes(257) + b"\xff\xfb\x50\x00" + bytes(8_000 * seconds)  # 64 kbit/s
    yield b"fLaC" + bytes(14) + (48_000 << 44 | 48_000 * seconds).to_bytes(8) + bytes(99)
    yield movie(seconds)


def movie(seconds):
    def box(name, content):
        return struct.pack(">I4s", 8 + len(content), name) + content

    header = box(b"mvhd", bytes(12) + struct.pack(">II", 600, 600 * seconds))
    return box(b"ftyp", b"isom") + box(b"mdat", bytes(5_000)) + box(b"moov", header)


def test_sound_and_film_are_counted_by_their_length(form):
    assert [measure("audio", form(raw)).tokens for raw in recordings(10)] == pytest.approx([320] * 4, abs=2)
    assert measure("video", form(movie(20))).tokens == 20 * 300


def test_an_unrecognised_image_is_not_counted_as_base64_text():
    assert measure("image", base64.b64encode(random.Random(1).randbytes(2_000_000)).decode()).tokens == 1_600


@given(
    st.sampled_from(["image", "document", "audio", "video"]),
    st.sampled_from(
        [b"", b"\x89PNG", b"\xff\xd8\xff", b"%PDF-", b"ID3", b"fLaC", b"\0\0\0\1ftyp", b"RIFF0000WAVEfmt "]
    ),
    st.binary(),
    st.text(st.characters(exclude_categories=())),
)
def test_damaged_content_still_gets_a_size(kind, magic, rest, noise):
    for data in (magic + rest, base64.b64encode(magic + rest + bytes(200)).decode() + noise, noise):
        assert measure(kind, data).tokens > 0
