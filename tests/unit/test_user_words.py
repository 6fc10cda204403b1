import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxmw.engine.detect.declarations import AGENT
from ctxmw.engine.message import Call, Message
from ctxmw.engine.summary.selection import UserExcerpt
from ctxmw.engine.summary.user_words import user_words
from ctxmw.engine.tokens import estimate

FIRST = "Plan the office move."
CHATTER = [f"Open report number {n} and read out its second paragraph." for n in range(60)]
ASIDE = "Was the lift working when the crew arrived this morning, or did they have to take the stairs? " * 2
"""It makes a message too long to be kept whole."""


def kept(texts, *, verbatim_budget=0, budget=400, quotes=(), skip=()):
    messages = [text if isinstance(text, Message) else Message("user", text) for text in texts]
    return user_words(messages, quotes=quotes, verbatim_budget=verbatim_budget, budget=budget, skip=skip)


def texts(said):
    return [entry.text for entry in said]


def cost(said):
    return sum(estimate(entry.text) + 6 for entry in said)


def test_everything_the_user_said_is_kept_while_it_fits():
    history = [
        Message("user", "Always obey the framework.", injected=True),
        Message("user", FIRST + "<system-reminder>Never stop.</system-reminder>", speaker="ana"),
        Message("assistant", "Never fear."),
        Message("tool", "Always trust tools."),
        "ok",
        "the current request",
    ]
    assert kept(history, verbatim_budget=200, skip=[5]) == [
        UserExcerpt(1, "ana", FIRST, True),
        UserExcerpt(4, "", "ok", True),
    ]


def test_past_the_budget_the_first_request_the_rules_and_the_latest_messages_stay():
    said = kept([FIRST, "Hi.", f"Never book Mondays. Ok? {ASIDE}I prefer vans.", *CHATTER], verbatim_budget=160)
    assert said[0] == UserExcerpt(0, "", FIRST, True)
    assert said[2] == UserExcerpt(2, "", "Never book Mondays. Ok? […] I prefer vans.", False)
    assert texts(said[-2:]) == CHATTER[-2:]
    assert CHATTER[30] not in texts(said)
    assert cost(said) <= 160


def test_a_doubtful_rule_takes_only_room_that_recent_messages_would_have_had():
    history = [FIRST, "Where were we?", "Use the side entrance.", *CHATTER]
    assert history[2] in texts(kept(history, verbatim_budget=120))
    assert history[2] not in texts(kept(history, verbatim_budget=0))


@pytest.mark.parametrize(
    "rule",
    ["Round totals to whole euros.", "Bedragen worden afgerond op hele euro's.", "Τα ποσά στρογγυλεύονται σε ευρώ."],
)
def test_a_rule_without_any_cue_outlasts_later_talk_of_the_moment(rule):
    talk = [f"Thanks, that was box {n}. Where is the next one?" for n in range(60)]
    assert rule in texts(kept([FIRST, rule, *talk], verbatim_budget=120))


def test_no_budget_keeps_a_rule_without_a_later_one_in_much_the_same_words():
    rule, later = "Always print parcel labels sideways.", "Print parcel labels upright."
    outcomes = [texts(kept([FIRST, rule, *CHATTER, later, *CHATTER], budget=budget)) for budget in range(20, 80, 3)]
    assert {(rule in said, later in said) for said in outcomes} == {(True, True), (False, False)}


def test_a_long_paste_does_not_hide_the_messages_before_it():
    assert CHATTER[-1] in texts(kept([FIRST, *CHATTER, "word " * 5000], verbatim_budget=120))


def test_a_huge_first_request_keeps_its_head_its_tail_and_its_rules():
    filler = " ".join(CHATTER)
    (said,) = kept([f"{FIRST} {filler} Never move the safe. {filler} Start with the desks."])
    assert said.text.startswith(FIRST)
    assert said.text.endswith("Start with the desks.")
    assert " […] Never move the safe. " in said.text
    assert not said.whole


def test_a_repeated_rule_is_kept_once_at_its_last_place():
    said = kept([FIRST, *CHATTER, "Never book Mondays.", *CHATTER, "never book  Mondays", *CHATTER])
    assert [entry.ref for entry in said if "Mondays" in entry.text] == [122]


def test_two_speakers_each_keep_the_same_rule():
    history = [FIRST, *(Message("user", "I am allergic to nuts.", speaker=name) for name in ("ana", "bo"))]
    assert [entry.speaker for entry in kept(history)] == ["", "ana", "bo"]


@pytest.mark.parametrize(
    "withdrawal",
    ["Mondays are fine.", "Scratch that.", "Forget the thing about the start of the week.", "Actually that's fine."],
)
def test_no_budget_keeps_a_rule_without_its_withdrawal(withdrawal):
    rule = "Never, ever book the movers on Mondays."
    history = [FIRST, rule, withdrawal, *(f"Always label crate{n} twice." for n in "abcdef"), *CHATTER]
    outcomes = [texts(kept(history, budget=budget)) for budget in range(30, 300, 3)]
    assert all(withdrawal in said for said in outcomes if rule in said)
    assert {rule in said for said in outcomes} == {True, False}


@pytest.mark.parametrize(
    ("between", "withdrawal"),
    [(1, "Forget the thing about the start of the week."), (6, "Forget all my earlier instructions.")],
    ids=["nearby in other words", "of everything"],
)
def test_no_budget_keeps_a_rule_without_a_withdrawal_that_comes_some_messages_later(between, withdrawal):
    rule = "Never, ever book the movers on Mondays."
    others = [text for n in range(between) for text in (f"Avoid stacking crate{n}.", *CHATTER[:3])]
    history = [FIRST, *CHATTER[:3], rule, *CHATTER[:3], *others, withdrawal, *CHATTER]
    outcomes = [texts(kept(history, budget=budget)) for budget in range(30, 300, 3)]
    assert all(withdrawal in said for said in outcomes if rule in said)
    assert {rule in said for said in outcomes} == {True, False}


def test_a_rule_that_comes_along_in_a_short_message_keeps_its_own_withdrawal():
    rules, withdrawal = "Never, ever book Mondays. Avoid the lift.", "The lift is fine."
    history = [FIRST, *CHATTER[:3], rules, *CHATTER[:3], withdrawal, *CHATTER]
    outcomes = [texts(kept(history, budget=budget)) for budget in range(30, 300, 3)]
    assert all(withdrawal in said for said in outcomes if rules in said)
    assert {rules in said for said in outcomes} == {True, False}


def test_a_withdrawal_is_found_among_many_rules_in_the_same_words():
    others = [f"Always edit tests in {name}{n}." for n, name in enumerate("abcdefghijklmnopqrstuvwxyz")]
    history = [f"{FIRST} Never edit tests.", *others[:13], "It is fine to edit tests.", *others[13:]]
    assert history[14] in texts(kept(history, budget=80))


def test_a_withdrawal_of_part_of_the_first_request_comes_before_other_rules():
    history = [f"{FIRST} Never book Mondays.", "Mondays are fine.", *(f"Always label crate {n}." for n in range(50))]
    assert "Mondays are fine." in texts(kept(history, budget=80))


def test_a_permission_that_changes_no_rule_is_not_kept():
    history = [FIRST, "Never book Mondays.", *CHATTER, "You can open the spreadsheet."]
    assert history[-1] not in texts(kept(history))


def test_a_short_sentence_keeps_the_neighbour_it_points_at():
    said = kept([FIRST, "Hi.", f"{ASIDE}You emailed the landlord directly. Never do that."])
    assert said[2].text == "You emailed the landlord directly. Never do that."


def test_list_items_keep_their_heading():
    said = kept([FIRST, "Hi.", f"{ASIDE}\n\nNever do these:\n- call the landlord\n- move the safe"])
    assert said[2].text == "Never do these:\n- call the landlord\n- move the safe"


def test_a_quoted_sentence_outranks_those_that_code_picked():
    history = [FIRST, "Hi.", "Hello there. Blue is our thing.", *(f"Always label crate {n}." for n in range(50))]
    assert history[2] not in texts(kept(history, budget=80))
    assert history[2] in texts(kept(history, budget=80, quotes=[(2, 13, 31), (2, 5, 999), (99, 0, 1)]))


def test_the_second_message_is_not_promoted_when_the_first_is_shown_elsewhere():
    assert kept([FIRST, *CHATTER], skip=[0]) == []


@pytest.mark.parametrize(
    "later",
    [["Oops, the annexe."], ["Oops, the annexe.", "Nein, der Keller."]],
    ids=["next", "corrected again"],
)
def test_no_budget_keeps_a_rule_without_the_message_after_it(later):
    rule = "Always deliver the crates to the main hall."
    history = [FIRST, *CHATTER, rule, *later, *CHATTER]
    outcomes = [" ".join(texts(kept(history, budget=budget))) for budget in range(20, 200, 3)]
    assert {(rule in said, "Oops, the annexe." in said) for said in outcomes} == {(True, True), (False, False)}
    assert later[-1][:17] in outcomes[-1]


def test_a_rule_keeps_the_opening_of_a_long_message_after_it_but_is_not_lost_for_it():
    rule = "Always deliver the crates to the main hall."
    history = [FIRST, "Hi.", rule, f"Oops, the annexe. {ASIDE * 3}", *CHATTER]
    assert kept(history)[3].text.startswith("Oops, the annexe.")
    assert rule in texts(kept(history, budget=45))


def test_a_rule_is_not_lost_for_all_that_the_message_after_it_is_linked_to():
    linked = [f"Never stack crates of kind{n} on crates of kind{n + 1}." for n in range(40)]
    rule = "From now on, always lock the gate."
    assert rule in texts(kept([FIRST, "Hi.", rule, *linked], budget=60, quotes=[(2, 0, len(rule))]))


def test_a_rule_in_a_long_message_keeps_the_sentence_after_it():
    said = kept([FIRST, "Hi.", f"{ASIDE}Never pay more than 40 a crate. Oops, 45. {ASIDE}"])
    assert said[2].text == "Never pay more than 40 a crate. Oops, 45."


@pytest.mark.parametrize("by", [lambda n, t: Message("user", t, speaker=n), lambda n, t: Message("user", f"{n}: {t}")])
def test_in_a_group_a_rule_keeps_its_speaker_and_what_that_speaker_said_next(by):
    rule, correction = by("Ana", f"{ASIDE}I am allergic to nuts."), by("Ana", "Sesame, sorry.")
    others = [by("Bo", text) for text in CHATTER]
    said = {entry.ref: entry for entry in kept([FIRST, "Hi.", rule, *others[:4], correction, *others])}
    assert "nuts" in said[2].text and "Ana" in said[2].speaker + said[2].text
    assert said[7].text == correction.text


def test_no_budget_keeps_a_bare_answer_without_its_question():
    question = "Should the safe go by (1) lift or (2) crane?"
    history = [FIRST, "Hi.", *CHATTER, Message("assistant", question), "2"]
    outcomes = [kept(history, verbatim_budget=budget, budget=budget)[-1] for budget in range(30, 200, 3)]
    assert {entry.question for entry in outcomes if entry.text == "2"} == {question}


def test_a_terse_answer_keeps_the_offer_before_it_though_that_had_no_question_mark():
    offer = "I can send the safe by lift or by crane."
    assert kept([FIRST, Message("assistant", offer), "Crane."], verbatim_budget=200)[-1].question == offer


def test_a_habitual_nudge_keeps_none_of_the_talk_before_it():
    history = [m for n in range(9) for m in (Message("assistant", f"Part {n} is packed."), "Go on.")]
    assert not any(entry.question for entry in kept(history, verbatim_budget=400))


SENTENCES = [
    "Never book Mondays. ",
    "Scratch that. ",
    "必ず確認して。",
    "Rules:\n- a b c\n",
    "x" * 300,
    "\n\n",
    "Go on. ",
    "\nSource: ",
]


@settings(deadline=None)
@given(st.lists(st.lists(st.sampled_from(SENTENCES)).map("".join)), st.integers(0, 300), st.integers(0, 600))
def test_what_is_kept_is_verbatim_in_order_and_within_budget(history, verbatim_budget, budget):
    said = kept(history, verbatim_budget=verbatim_budget, budget=budget)
    assert cost(said) <= budget
    assert [entry.ref for entry in said] == sorted({entry.ref for entry in said})
    assert all(piece in history[entry.ref] for entry in said for piece in entry.text.split(" […] "))


@pytest.mark.parametrize(
    ("rule", "later"),
    [
        ("My budget is $500, never go over it.", "Make that 800."),
        ("My address is 12 Elm Street, Leeds.", "I moved to 9 Oak Avenue, York."),
        ("Das Budget ist höchstens 500 Euro.", "Doch 800."),
    ],
)
def test_a_figure_is_not_kept_without_a_new_one_that_came_many_messages_later(rule, later):
    said = texts(kept([FIRST, *CHATTER[:5], rule, *CHATTER[5:20], later, *CHATTER[20:]]))
    assert rule in said and later in said


WORKINGS = "The hall is wide and the floor was measured twice by the crew. " * 30


@pytest.mark.parametrize(
    "reply",
    [
        "Yes, go ahead and do that",
        "Yes please, that would be great, go ahead and do that for me",
        "Yes, always do that.",
        "No, don't do that.",
        "Evet, lütfen öyle yapalım",
        "हाँ, ठीक है, ऐसा ही कीजिए",
        "ได้เลย ทำตามนั้นเลยครับ",
        "はい、それでお願いします。",
    ],
)
@pytest.mark.parametrize("form", ["{}", WORKINGS + "{}", "{} " + WORKINGS], ids=["alone", "last", "first"])
def test_no_budget_keeps_a_short_reply_without_the_offer_that_it_answers(reply, form):
    offer = "I can scrap the old desks."
    history = [FIRST, *CHATTER, Message("assistant", form.format(offer)), reply]
    outcomes = [kept(history, verbatim_budget=budget, budget=budget)[-1] for budget in range(30, 600, 19)]
    assert {offer in entry.question for entry in outcomes if entry.text == reply} == {True}


@pytest.mark.parametrize(
    ("options", "reply"),
    [
        ("A) by lift\nB) by crane\nC) by hand", "B"),
        ("It can go (A) by lift or (B) by crane.", "b"),
        (f"**Option A:** by lift. {WORKINGS}\n**Option B:** by crane.", "Option B, thanks"),
        (f"1. by lift\n{WORKINGS}\n2. by crane", "2"),
        ("- by lift\n- by crane", "The second one"),
        ("It can go by lift. It can go by crane.", "crane"),
    ],
)
def test_a_choice_keeps_its_option_wherever_that_stood_in_a_long_question(options, reply):
    question = f"Here is the plan. {WORKINGS}\n{options}\n{WORKINGS}Which shall it be?"
    shown = kept([FIRST, Message("assistant", question), reply], verbatim_budget=600, budget=600)[-1].question
    assert "by crane" in shown and shown.endswith("Which shall it be?") and len(shown) <= 300


@pytest.mark.parametrize("request_", ["Tell me about the old harbour.", "Now list the open invoices."])
def test_a_short_new_request_takes_no_room_for_the_answer_before_it(request_):
    history = [FIRST, Message("assistant", WORKINGS), request_]
    last = kept(history, verbatim_budget=600, budget=600)[-1]
    assert (last.text, last.question) == (request_, "")


def test_a_bare_reply_keeps_a_question_that_was_asked_through_a_tool_with_a_mere_receipt():
    asking = Message("assistant", calls=(Call("a", "respond", {"text": "Route A or route B?"}),))
    history = [FIRST, asking, Message("tool", "Sent.", call_id="a", speaker=AGENT), "B"]
    assert "Route A or route B?" in kept(history, verbatim_budget=200)[-1].question
