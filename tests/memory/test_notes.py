import random
import sqlite3
import subprocess
import sys
import time

import pytest

from ctxmw.memory import Memory, Note
from ctxmw.runtime.search.index import Index
from tests.embedders import by_topic, local_embedder
from tests.memory.durability import CHECKS, dump

DAY = 24 * 3600


def texts(notes):
    return [note.text for note in notes]


@pytest.mark.parametrize("check", CHECKS)
def test_on_sqlite(check, url):
    check(url)


def test_a_note_is_found_by_its_owner_alone(memory):
    memory.remember("The office is in Porto.", user="u1")
    note = memory.remember("Deploys go out on Tuesdays.", user="u1")
    assert memory.recall("when do we deploy?", user="u1") == [note]
    assert memory.recall("when do we deploy?", user="u2") == []
    assert not memory.forget(note.id, user="u2") and memory.get(note.id, user="u2") is None


def test_shared_notes_reach_everyone_on_the_project_and_rank_beside_their_own(memory, url):
    shared = memory.remember("Staging deploys need a review.", shared=True)
    own = memory.remember("Sometimes watches deploys from the train with a coffee.", user="u1")
    assert memory.recall("staging deploys review", user="u1") == [shared, own]
    assert memory.recall("staging", user="u2") == [shared]
    assert Memory(url, project="other").recall("staging", user="u2") == []


def test_forgetting_for_a_user_spares_the_projects_notes(memory):
    note = memory.remember("Squash commits.", shared=True)
    assert not memory.forget(note.id, user="u1") and memory.forget(note.id, shared=True)


def test_a_user_must_be_named_unless_there_is_only_one(url):
    with pytest.raises(ValueError, match="single_user"):
        Memory(url).remember("Lives in Oslo.")
    alone = Memory(url, single_user=True)
    assert [alone.remember("Lives in Oslo.")] == alone.recall("oslo")
    assert alone.recall("oslo", user="u1") == []


@pytest.mark.parametrize(
    ("first", "second"),
    [("I prefer tabs.", "The user prefers tabs"), ("Never push to main!", "Do not push to main.")],
)
def test_the_same_thing_said_twice_is_one_note(memory, first, second):
    assert memory.remember(first, user="u1").id == memory.remember(second, user="u1").id
    assert texts(memory.notes(user="u1")) == [first]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Likes coffee.", "No longer likes coffee."),
        ("I don't eat fish.", "I eat fish now."),
        ("Always use tabs.", "Never use tabs."),
        ("Likes jazz.", "Dislikes jazz."),
        ("I can swim.", "I can't swim."),
        ("The user has a car.", "I don't have a car any more."),
        ("Use tabs, not spaces.", "Don't use tabs, spaces."),
        ("Le gusta el café.", "Ya no le gusta el café."),
        ("我喜欢咖啡。", "我不再喜欢咖啡了。"),
        ("コーヒーが好きです。", "コーヒーが好きではありません。"),
    ],
)
def test_the_opposite_supersedes_and_never_merges(memory, older, newer):
    old = memory.remember(older, user="u1")
    assert memory.recall(older, user="u1") == [old]
    new = memory.remember(newer, user="u1")
    assert (new.text, new.previous) == (newer, older) and new.id != old.id
    assert memory.recall(older, user="u1") == memory.notes(user="u1") == [new]


@pytest.mark.parametrize(
    "pair",
    [
        ("Ann reports to Bob.", "Bob reports to Ann."),
        ("Writes C++.", "Writes C#."),
        ("The offset is -5.", "The offset is 5."),
        ("Deploy before noon.", "Deploy after noon."),
        ("Always use HTTPS.", "Never use HTTP."),
        ("My boss is Andrea.", "My boss is Andreas."),
        ("The table is called order.", "The table is called orders."),
        ("Pays for ChatGPT.", "Pays for ChatGPT Plus."),
        ("Prefers plan A.", "Prefers plan I."),
        ("The flag is -v.", "The flag is -V."),
        ("Lives in NE Portland.", "Lives in Portland."),
        ("Do not always use tabs.", "Never use tabs."),
    ],
)
def test_similar_words_with_another_meaning_stay_apart(memory, pair):
    assert len({memory.remember(text, user="u1").id for text in pair}) == len(memory.notes(user="u1")) == 2


def test_a_note_can_replace_one_that_is_worded_differently(memory):
    old = memory.remember("Lives in Oslo.", user="u1")
    memory.recall("oslo", user="u1")
    memory.remember("Moved to Bergen.", user="u1", replaces=old.id)
    assert memory.recall("oslo", user="u1") == [] and texts(memory.notes(user="u1")) == ["Moved to Bergen."]
    with pytest.raises(LookupError):
        memory.remember("Moved again.", user="u1", replaces=old.id)


@pytest.mark.parametrize(
    "text",
    [
        "My password is swordfish.",
        "The password for the staging db is Tr0ub4dor and it rotates",
        "wifi password hunter2",
        "DB_PASSWORD=correcthorse",
        "The secret token: abc123def",
        "Use sk-" + "a1" * 12,
        "ghp_" + "A1" * 18,
        "postgresql://app:s3cret@db/main",
        "Card 4111 1111 1111 1111",
        "My PIN is 4821",
        "パスワードはtanuki99です",
        "My password is correct horse battery staple",
        "My password  is\nswordfish and my name is bob",
        "hunter2 is my password",
        "I changed my password to hunter2",
        "PGPASSWORD=swordfish",
        "my api key 3f786850e387550fdab836ed7e6dc881",
        "The door code is 4821",
        "The code to my safe is 4821",
        "The combination for the gym locker is 12-34-56",
        "Die PIN meiner Karte ist 4821",
        "The PIN I use is 4821",
        "The Jenkins password was changed to Blue42sky",
        "Password for the NAS: sunflower",
        "La contraseña del wifi es casita",
        "curl -u bob:s3cret https://example.com",
        "Мой пароль — qwerty123",
        "我的邮箱密码是 moonlight",
        "银行卡密码：８８４２１３",
        "WiFi密碼為bluebird",
        "我把密码改成了tiger",
        "我的密码是芝麻开门",
        "sunrise是我的密码",
        "暗証番号は4821です",
        "会社のパスワードは「さくらんぼ」です",
        "パスワードをmomijiに変更した",
        "パスワードはmomijiで、IDはjiroです",
        "パスワードはmomijiになりました",
        "APIキーはq7w8e9r0",
        "门禁密码是 7753 位于一楼",
        "제 비번은 haneul입니다",
        "와이파이 암호: 무궁화꽃",
        "비밀번호를 tiger로 바꿨어",
        "La mia password è girasole",
        "Mein Kennwort ist Sonnenblume",
        "Пароль от почты: подсолнух",
        "Sunflower is my wifi password.",
        "Şifrem papatya",
        "Benim wifi sifrem Kedi2024 olarak ayarlandı.",
        "E-posta parolam: papatya",
        "كلمة المرور الخاصة بي هي sunflower",
        "كلمة السر هي ياسمين",
        "मेरा पासवर्ड sunflower है",
        "मेरा पासवर्ड गुलाब है।",
        "मेरा password sunflower है",
        "รหัสผ่านของฉันคือsunflower",
        "รหัสผ่านของฉันคือดอกไม้",
        "הסיסמה שלי היא sunflower",
        "رمز عبور من ۴۸۲۱۷۷ است",
        "আমার পাসওয়ার্ড sunflower",
        "Ο κωδικός μου είναι ηλιοτρόπιο",
        "Мій пароль соняшник",
        "Salasanani on auringonkukka.",
        "Heslo k wifi je slunečnice.",
        "A jelszavam napraforgó",
        "Parola mea este floare",
        "Iphasiwedi yami ngu-x, Tr0ub4dor&3",
    ],
)
def test_credentials_are_refused(memory, text):
    with pytest.raises(ValueError, match="credential"):
        memory.remember(text, user="u1")
    with pytest.raises(ValueError, match="credential"):
        memory.remember("Has a dog.", source=text, user="u1")


def test_a_restore_names_every_bad_note(memory):
    with pytest.raises(ValueError, match=r"note 2: .*needs some text.*: 3, 5\."):
        memory.restore([Note(text=text) for text in ("a", "", "", "b", "")], user="u1")


@pytest.mark.parametrize(
    "text",
    [
        "The password is in the team vault.",
        "Prefers a password manager.",
        "The API key is read from $API_KEY.",
        "The token limit is 4096.",
        "I last changed my PIN in 2024.",
        "The code for the alarm is in the drawer.",
        "The fix is commit 3f786850e387550fdab836ed7e6dc881de23001b.",
        "Uses sk-learn-style estimators.",
        "Passwords are hashed with argon2id.",
        "The password is case-sensitive.",
        "Bitwarden is my password manager.",
        "La password è nel cassetto.",
        "Mein Kennwort ist im Safe.",
        "Run docker with -u 1000:1000.",
        "密码保存在1Password里。",
        "密码必须每90天更换。",
        "密码学课程是CS101。",
        "パスワードマネージャーはKeePassです。",
        "パスワードはBitwardenで管理しています。",
        "パスワードは12文字以上にする。",
        "비밀번호는 Bitwarden에 저장되어 있다.",
        "암호화는 AES를 사용한다.",
        "Şifre yöneticisi kullanıyorum.",
        "Şifremi her ay değiştiririm.",
        "Şifreleme için AES256 kullanıyoruz.",
        "Non usare mai la parola sinergia.",
        "मैं पासवर्ड मैनेजर का उपयोग करता हूँ।",
        "كلمة المرور محفوظة في Bitwarden",
        "ฉันเปลี่ยนรหัสผ่านทุกเดือน",
        "รหัสผ่านเก็บไว้ใน 1Password",
        "The fix is in Billing#1204.",
    ],
)
def test_talk_about_credentials_is_kept(memory, text):
    assert memory.remember(text, user="u1").text == text


@pytest.mark.parametrize(
    ("text", "cause"), [(" \n", "needs some text"), ("x" * 10**7, "most is 2,000"), (5, "string")], ids=range(3)
)
def test_a_bad_note_is_refused_with_the_cause(memory, text, cause):
    with pytest.raises(ValueError, match=cause):
        memory.remember(text, user="u1")


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_forgotten_note_leaves_no_bytes_on_disk(memory, tmp_path, journal):
    sqlite3.connect(tmp_path / "memory.db").execute(f"pragma journal_mode = {journal}").connection.close()
    note = memory.remember("Sees Dr Quillfeather.", user="u1")
    for number in range(100):
        memory.remember(f"Filler {number} " + "words " * 40, user="u1")
    assert any(b"Quillfeather" in file.read_bytes() for file in tmp_path.iterdir())
    memory.forget(note.id, user="u1")
    assert not any(b"Quillfeather" in file.read_bytes() for file in tmp_path.iterdir())


def test_what_another_process_forgets_or_adds_shows_here(memory, url):
    note = memory.remember("Drives a red van.", user="u1")
    assert memory.recall("van", user="u1")
    program = f"m = Memory({url!r}); m.forget({note.id!r}, user='u1'); m.remember('Sold the van.', user='u1')"
    subprocess.run([sys.executable, "-c", f"from ctxmw.memory import Memory; {program}"], check=True)
    assert texts(memory.recall("red van", user="u1")) == ["Sold the van."]


def test_forgetting_one_note_does_not_index_the_others_again(memory, monkeypatch):
    van, car = (memory.remember(f"Drives a red {what}.", user="u1") for what in ("van", "car"))
    assert len(memory.recall("red", user="u1")) == 2
    memory.forget(van.id, user="u1")
    monkeypatch.delattr(Index, "add")
    assert memory.recall("red van", user="u1") == [car]


def test_erasing_a_user_leaves_no_trace_of_them_and_spares_the_rest(url):
    memory = Memory(url, embedder=by_topic)
    for user in ("leaver", "stayer"):
        memory.remember("Has a dog.", user=user)
    assert memory.erase(user="leaver") == 1
    assert "leaver" not in str(dump(url)) and memory.recall("puppy", user="stayer")


def test_confidence_follows_the_signals_and_the_wording_follows_the_evidence(memory):
    guess = memory.remember("small commits", situation="reviewing a pull request", user="u1")
    assert guess.confidence == 0.5 and "may prefer" in guess.line()
    memory.rate(guess.id, confirmed=True, user="u1")
    memory.remember("small commits", situation="reviewing a pull request", user="u1")
    rated = memory.rate(guess.id, confirmed=False, soft=True, user="u1")
    assert rated.confidence == pytest.approx(4.5 / 7.25) and "usually prefers" in rated.line()


def test_predictions_rank_by_similarity_times_confidence_and_stop_below_the_floor(memory):
    weak, strong = (memory.remember(text, situation="writing tests", user="u1") for text in ("mocks", "fakes"))
    loose = memory.remember("tables", situation="writing long tests for parsers", user="u1")
    memory.remember("window seats", situation="booking flights", user="u1")
    memory.rate(strong.id, confirmed=True, user="u1")
    memory.rate(loose.id, confirmed=True, user="u1")
    assert texts(memory.predict("writing tests", user="u1")) == ["fakes", "mocks", "tables"]
    for _ in range(4):
        memory.rate(weak.id, confirmed=False, user="u1")
    assert texts(memory.predict("writing tests", user="u1")) == ["fakes", "tables"]


def test_a_prediction_fades_with_age_until_it_is_confirmed(memory):
    old = Note(text="fakes", situation="writing tests", updated=time.time() - 200 * DAY)
    memory.restore([old], user="u1")
    assert memory.predict("writing tests", user="u1") == []
    memory.rate(old.id, confirmed=True, user="u1")
    assert texts(memory.predict("writing tests", user="u1")) == ["fakes"]


@pytest.mark.parametrize(
    ("text", "situation", "query"), [("oat milk", "ordering coffee", "milk"), ("靠窗的座位", "订机票", "靠窗")]
)
def test_a_preference_is_found_by_its_own_words_and_by_its_situation(memory, text, situation, query):
    note = memory.remember(text, situation=situation, user="u1")
    assert memory.recall(query, user="u1") == memory.recall(situation, user="u1") == [note]


def test_a_replacement_keeps_the_old_notes_situation_or_importance(memory):
    seat = memory.remember("window seats", situation="booking a flight", user="u1")
    assert memory.remember("aisle seats", replaces=seat.id, user="u1").situation == "booking a flight"
    kin = memory.remember("Next of kin: Bo.", important=True, user="u1")
    new = memory.remember("Next of kin: Cy.", replaces=kin.id, user="u1")
    assert new.important and new.durable


def test_an_embedder_finds_duplicates_that_share_no_word(url):
    said = "Is a physician.", "Plays the cello.", "Works as a doctor."

    def embed(texts):
        meanings = (random.Random(text.replace(said[2], said[0])) for text in texts)
        return [[meaning.gauss() for _ in range(64)] for meaning in meanings]

    memory = Memory(url, embedder=embed)
    first, _, last = (memory.remember(text, user="u1") for text in said)
    assert memory.review(user="u1").duplicates == [(last, first)]
    assert Memory(url).review(user="u1").duplicates == []


def test_an_old_export_does_not_undo_a_newer_note(memory):
    old = memory.remember("Likes coffee.", user="u1")
    new = memory.remember("No longer likes coffee.", user="u1")
    memory.restore([old], user="u1")
    assert memory.notes(user="u1") == [new]


def test_restored_notes_merge_and_supersede_as_if_remembered_in_turn(memory):
    said = ["Likes tea.", "Has a dog.", "No longer likes tea.", "Has a dog."]
    memory.restore([Note(text=text, updated=when) for when, text in enumerate(said)], user="u1")
    assert texts(memory.notes(user="u1")) == ["Has a dog.", "No longer likes tea."]


def test_a_note_is_found_by_the_base_form_of_its_first_word(memory):
    note = memory.remember("Bought a kayak.", user="u1")
    assert memory.recall("what did I buy?", user="u1") == [note]


def test_among_few_notes_a_hint_needs_no_shared_word(url):
    memory = Memory(url, embedder=local_embedder())
    note, _ = (memory.remember(text, user="u1") for text in ("Is allergic to shellfish.", "Plays the cello."))
    related = memory.notebook("u1").related
    assert related("Can you recommend a seafood restaurant in Boston?", 5) == [note]
    assert related("Why does this query take so long?", 5) == []


def test_vectors_are_stored_and_never_compared_with_another_models(url):
    embedded = []
    models = [
        lambda texts, step=step: embedded.extend(texts) or [v[::step] for v in by_topic(texts)] for step in (1, -1)
    ]
    Memory(url, embedder=models[0]).remember("Has a puppy.", user="u1")
    Memory(url, embedder=models[0]).remember("Has an accordion.", user="u1")
    for model in (*models, *models):  # the same name and size, and the dog's axis is the other's accordion
        assert texts(Memory(url, embedder=model).recall("dog", user="u1")) == ["Has a puppy."]
    assert embedded.count("Has a puppy.") == 2


def test_a_failing_embedder_loses_no_note(url):
    Memory(url, embedder=lambda texts: 1 / 0).remember("Has a puppy.", user="u1")
    assert Memory(url, embedder=lambda texts: 1 / 0).recall("puppy", user="u1")
    assert Memory(url, embedder=by_topic).recall("dog", user="u1")


def test_the_local_embedder_finds_a_note_that_shares_no_word(url):
    memory = Memory(url, embedder=local_embedder())
    for text in ("Cannot eat shrimp or crab.", "Drives a red van.", "Plays the cello."):
        memory.remember(text, user="u1")
    assert memory.recall("seafood allergy", user="u1")[0].text == "Cannot eat shrimp or crab."
