"""Checks 1 to 3 of the verified variant, as a model meets them."""

from statistics import geometric_mean

import pytest

from harness_core.budget import Budget
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.harnesses.longharness.verified.harness import VerifiedLongHarness
from harness_core.outcomes import Outcome
from tests.support.endpoint import call, calls, say
from tests.support.longharness import GIVE_UP, READ_APRIL, READ_MARCH, corpus_of, play

VERIFIED = VerifiedLongHarness(name="longharness_verified")
JANUARY = {"source": "S1", "fact": "Defense, January 1953", "quote": "| January | 4,100 |", "value": 4100}
FEBRUARY = {"source": "S1", "fact": "Defense, February", "quote": "| February | 3,900 |", "value": 3900}
ADMITTED = [READ_MARCH, call("add_evidence", **JANUARY, more=[FEBRUARY]), READ_APRIL]
REVISE = call(
    "revise_evidence", evidence="E1", source="S2", fact="Revised", quote="January | 4,400", value=4400
)
RETRACT = call("retract_evidence", evidence="E1")
SUM = call("calculate", code="E1 + E2")


def without(switch):
    return VerifiedLongHarness(name="ablated", **{switch: False})


def submit(answer, *evidence):
    return call("submit", answer=answer, evidence=evidence)


async def test_the_papers_worked_case(tmp_path):
    """A geometric mean over 80 months, in which 4100 is revised to 4400 and then used all the same."""
    others = [4575 + 10 * month for month in range(79)]
    rows = "\n".join(f"| {month} | {figure} |" for month, figure in enumerate(others, 2))
    corpus = corpus_of(tmp_path, {"march.txt": f"| 1 | 4100 |\n{rows}\n", "april.txt": "| 1 | 4400 |\n"})
    stale, right = (f"{geometric_mean([first, *others]):.2f}" for first in (4100, 4400))

    def script(quoted):
        return [
            READ_MARCH,
            call("add_evidence", source="S1", fact="Month 1", **quoted("| 1 | 4100 |", 4100)),
            call("add_evidence", source="S1", fact="Months 2 to 80", **quoted(rows, others)),
            READ_APRIL,
            call(
                "revise_evidence", evidence="E1", source="S2", fact="Month 1", **quoted("| 1 | 4400 |", 4400)
            ),
            call("calculate", code=f"round(geometric_mean({[4100, *others]}), 2)", evidence=["E2", "E3"]),
            submit(stale, "E2", "E3"),
            call("calculate", code="round(geometric_mean([E3, *E2]), 2)"),
            submit(right, "C1"),
        ]

    published = await play(LongHarness(name="longharness"), tmp_path, script(lambda *_: {}), corpus=corpus)
    assert published.results[-1] == published.answer.text == stale != right

    verified_script = script(lambda quote, value: {"quote": quote, "value": value})
    verified = await play(VERIFIED, tmp_path, verified_script, corpus=corpus)
    assert verified.results[-3].startswith("Refused: 4100 is a value of E1, which E3 superseded")
    assert verified.results[-2].startswith(f"Refused: No evidence value or calculation gives {stale}")
    assert verified.answer.text == right
    assert [cited["evidence"] for cited in verified.answer.citations] == ["E3", "E2"]


async def test_each_of_many_records_is_admitted_or_refused_by_itself(tmp_path):
    more = [FEBRUARY | {"quote": "| February | 3,600 |"}, FEBRUARY | {"value": "3,900"}]
    script = [READ_MARCH, call("add_evidence", **JANUARY, more=more), GIVE_UP]
    played = await play(VERIFIED, tmp_path, script)
    assert played.results[-1].startswith("Record 1: Admitted as E1.\nRecord 2: Refused")
    assert "nearest line is: | February | 3,900 | 325 |" in played.results[-1]
    assert "- E2: Defense, February (S1, march.txt) = 3900" in played.state


async def test_a_revision_that_fails_its_check_supersedes_nothing(tmp_path):
    wrong = call("revise_evidence", evidence="E1", source="S2", fact="Revised", quote="4,400", value=4500)
    played = await play(VERIFIED, tmp_path, [*ADMITTED, wrong, SUM, GIVE_UP])
    assert played.results[-2].startswith("Refused: The value 4500 is not in the quote, which has 4400.")
    assert played.results[-1] == "C1 = 8000"


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("E3 + E2", "C1 = 8300"),
        ("E1 + E2", "Refused: E1 is superseded. Use E3"),
        ("E9", "Refused: 'E9' is not admitted"),
        ("C1", "Refused: 'C1' is not the id of a result"),
        ("3900 - 4_100.0", "Refused: 4100 is a value of E1"),
        ("float('4100')", "Refused: 4100 is a value of E1"),
        ("float('January: 4,100r'[9:14].replace(',', ''))", "Refused: 4100 is a value of E1"),
        ("print('[4100, 3900]')", "Refused: 4100 is a value of E1"),
        ("E2 + (4101 - 1)", "Refused: 4100 is a value of E1"),
        ("E2 + 41 * 10**2", "Refused: 4100 is a value of E1"),
        ("4.1 + E2 / 1000", "Refused: 4.1 is 4100 rounded or in another unit, a value of E1"),
        ("constant(4100) + E2", "C1 = 8000"),
        ("3900 + 200 + 41", "C1 = 4141"),
        ("E3 ** 0.5 > 4 and f'{E3:4100.1f}'.strip()", "C1 = 4400.0"),
        ("1e308 * 10 + 1 / 0 + 9**9**9", "Error"),
        ("list(range(5000))[4100]", "C1 = 4100"),
        ("C7 = E3 / 2\nC7", "C1 = 2200.0"),
        ("E3 +", "Refused: The code is not valid Python"),
        ("(" * 500, "Refused: The code is not valid Python"),
        ("E3 / 0", "Error"),
    ],
    ids=lambda text: text[:20],
)
async def test_what_code_may_use_after_a_revision(tmp_path, code, result):
    played = await play(VERIFIED, tmp_path, [*ADMITTED, REVISE, call("calculate", code=code), GIVE_UP])
    assert played.results[-1].startswith(result)


@pytest.mark.parametrize(
    ("code", "doubled"),
    [
        ("print(f'{E1:,}')", "8200"),
        ("print('Sum:')\nE1 + E2", "16000"),
        ("E1, E2", "[4100, 3900, 4100, 3900]"),
    ],
)
async def test_later_code_can_name_a_result(tmp_path, code, doubled):
    script = [*ADMITTED, call("calculate", code=code), call("calculate", code="C1 * 2"), GIVE_UP]
    assert (await play(VERIFIED, tmp_path, script)).results[-1] == f"C2 = {doubled}"


@pytest.mark.parametrize("typed", ["1.0512820512820513", "1.05", "105.13"])
async def test_a_stale_result_cannot_be_typed_in_again(tmp_path, typed):
    ratio = call("calculate", code="print('Ratio of 2 months:', E1 / E2)")
    script = [*ADMITTED, ratio, REVISE, call("calculate", code=f"2 * {typed}"), GIVE_UP]
    assert "the result of C1, which is stale" in (await play(VERIFIED, tmp_path, script)).results[-1]


@pytest.mark.parametrize("correction", [REVISE, RETRACT])
async def test_a_figure_that_was_recorded_without_a_value_goes_out_of_date_too(tmp_path, correction):
    admit = call("add_evidence", source="S1", fact="In 1953 it was 4,100", quote="January | 4,100 | 310")
    attempts = [
        call("calculate", code="4100 * 2"),
        submit("January 4100"),
        call("calculate", code="1953 - 310"),
    ]
    script = [READ_MARCH, admit, READ_APRIL, correction, *attempts, GIVE_UP]
    literal, answer, unrelated = (await play(VERIFIED, tmp_path, script)).results[-3:]
    assert "4100 is a value of E1" in literal and "held back" in answer and unrelated == "C1 = 1643"


async def test_a_result_that_a_revision_leaves_as_it_was_can_be_worked_out_again(tmp_path):
    typed = call("calculate", code="3900 + 100", evidence=["E1"])
    script = [*ADMITTED, typed, REVISE, call("calculate", code="3900 + 100"), submit("4000")]
    assert (await play(VERIFIED, tmp_path, script)).answer.text == "4000"


async def test_a_stale_answer_is_not_saved_by_another_unit_or_sign(tmp_path):
    corpus = corpus_of(tmp_path, {"march.txt": "Staff 12, pay 12,345", "april.txt": "Staff 15"})
    script = [
        READ_MARCH,
        call("add_evidence", source="S1", fact="Staff", quote="Staff 12", value=12),
        call("add_evidence", source="S1", fact="Pay", quote="12,345", value=12345),
        call("calculate", code="E1 - 100"),
        READ_APRIL,
        call("revise_evidence", evidence="E1", source="S2", fact="Staff", quote="15", value=15),
        *(submit("12", "E3"), submit("a fall of 88", "E3"), submit("12 thousand", "E2")),
    ]
    played = await play(VERIFIED, tmp_path, script, corpus=corpus)
    assert all("held back" in result for result in played.results[-2:])
    assert played.answer.text == "12 thousand"


@pytest.mark.parametrize(
    ("value", "result"),
    [
        *(
            (text, "C1 = 4100")
            for text in ("4100", "$4,100", "4,100r", "r4,100", "4 100", "USD 4,100 million")
        ),
        *(
            (given, "C1 = [4100, 310]")
            for given in ("[4100,310]", "4,100, 310", "4,100 | 310", ["4,100", 310])
        ),
        *((text, "Refused: E1 has no value") for text in ("january", "", None)),
        *(
            (text, "Refused: 'E1' is not admitted")
            for text in ("February", "4,400 million", "4,100 or 4,400")
        ),
    ],
)
async def test_a_value_may_be_written_as_text(tmp_path, value, result):
    admit = call("add_evidence", source="S1", fact="January", quote="January | 4,100 | 310", value=value)
    played = await play(VERIFIED, tmp_path, [READ_MARCH, admit, call("calculate", code="E1"), GIVE_UP])
    assert played.results[-1].startswith(result)


@pytest.mark.parametrize("harness", [VERIFIED, LongHarness(name="longharness")], ids=lambda each: each.name)
async def test_one_thing_may_stand_for_a_list_and_a_list_for_one_thing(tmp_path, harness):
    script = [
        READ_MARCH,
        call("add_evidence", **JANUARY | {"source": ["S1"]}),
        call("add_evidence", **FEBRUARY),
        call("update_conclusions", judgments={"claim": "So", "evidence": "E1"}, gaps="March"),
        call("update_conclusions", hypotheses='[{"claim": "Perhaps", "evidence": null}]', gaps=None),
        call("revise_evidence", evidence=["E1"], **JANUARY),
        call("retract_evidence", evidence=["E2", "E3"]),
        call("update_conclusions", judgments=[]),
        GIVE_UP,
    ]
    played = await play(harness, tmp_path, script)
    assert "Refused" not in played.everything_sent
    assert "- E2: retracted\n- E3: retracted" in played.state
    assert "- Perhaps []\nGaps:\n- March" in played.state


async def test_revising_a_series_outdates_only_the_values_that_changed(tmp_path):
    script = [
        READ_MARCH,
        call("add_evidence", source="S1", fact="January", quote="4,100 | 310", value=[4100, 310]),
        READ_APRIL,
        call(
            "revise_evidence",
            evidence="E1",
            source="S2",
            fact="January",
            quote="4,400 | 310",
            value=[4400, 310],
        ),
        calls(("calculate", {"code": "sum(E2) - 310"}), ("calculate", {"code": "4100"})),
        GIVE_UP,
    ]
    kept, changed = (await play(VERIFIED, tmp_path, script)).results[-2:]
    assert kept == "C1 = 4400" and changed.startswith("Refused")


@pytest.mark.parametrize(
    "answer",
    [
        "$4.1 billion",
        "3,900,000,000",
        "1.05",
        "105.13%",
        "4,000",
        "[4100,3900]",
        "March 31, 1953",
        "1953",
        "Q3",
    ],
)
async def test_an_answer_fits_up_to_rounding_and_scale(tmp_path, answer):
    played = await play(VERIFIED, tmp_path, [*ADMITTED, call("calculate", code="E1 / E2"), submit(answer)])
    assert played.answer.text == answer


@pytest.mark.parametrize(
    ("answer", "misfit"), [("[4100, 3901]", "3901"), ("1.06", "1.06"), ("-4100", "-4100")]
)
async def test_a_number_from_nowhere_is_questioned_once(tmp_path, answer, misfit):
    script = [*ADMITTED, call("calculate", code="E1 / E2"), submit(answer), submit(answer)]
    played = await play(VERIFIED, tmp_path, script)
    assert f"gives {misfit}," in played.results[-1]
    assert played.answer.text == answer


async def test_no_answer_is_questioned_when_no_turn_is_left_to_reply(tmp_path):
    assert (await play(VERIFIED, tmp_path, [submit("12")], budget=Budget(turns=1))).answer.text == "12"


async def test_a_revision_redoes_a_chain_of_calculations_and_holds_their_old_results_back(tmp_path):
    attempts = [
        submit("4,000", "E2", "E3"),
        submit("4.0 billion"),
        submit("4150", "C2"),
        call("calculate", code="8000 / 2"),
    ]
    script = [*ADMITTED, SUM, call("calculate", code="C1 / 2"), REVISE, *attempts, submit("4150", "C4")]
    played = await play(VERIFIED, tmp_path, script)
    revision, *refusals = played.results[-5:]
    assert "C1 = 8000 is stale. Redone: C3 = 8300\nC2 = 4000.0 is stale. Redone: C4 = 4150.0" in revision
    assert all(refusal.startswith("Refused") and "stale" in refusal for refusal in refusals)
    assert "- C2: stale, redone as C4\n- C3 = 8300, from: E3 + E2" in played.state
    assert played.answer.text == "4150"
    assert [note["text"] for note in played.notes("stale")] == ["C1 = 8000", "C2 = 4000.0"]


@pytest.mark.parametrize(("code", "correction"), [("E1 + E2", RETRACT), ("4100 + E2", REVISE)])
async def test_a_calculation_that_cannot_be_redone_is_stale_all_the_same(tmp_path, code, correction):
    script = [*ADMITTED, call("calculate", code=code), correction, submit("8000"), submit("8000"), GIVE_UP]
    correction, *answers = (await play(VERIFIED, tmp_path, script)).results[-3:]
    assert "C1 = 8000 is stale. Calculate it again" in correction
    assert all("held back" in answer for answer in answers)


async def test_an_answer_waits_for_the_stale_judgment_that_it_rests_on(tmp_path):
    def judge(claim, *evidence):
        return call("update_conclusions", judgments=[{"claim": claim, "evidence": evidence}])

    answer = submit("January", "E2")
    script = [
        *ADMITTED,
        judge("January is higher", "E1", "E2"),
        REVISE,
        answer,
        judge("Still", "E3", "E2"),
        answer,
    ]
    played = await play(VERIFIED, tmp_path, script)
    assert 'The judgment "January is higher" is stale' in played.results[-3]
    assert "held back" in played.results[-2]
    assert "- STALE: January is higher [E1, E2]" in str(played.requests[-2])
    assert "STALE" not in played.state and played.answer.text == "January"


@pytest.mark.parametrize(("answer", "is_taken"), [("4400", True), ("4100", False), ("January", False)])
async def test_on_the_last_turn_a_current_figure_need_not_wait_for_a_judgment(tmp_path, answer, is_taken):
    judge = call("update_conclusions", judgments=[{"claim": "It is 4100", "evidence": ["E1"]}])
    script = [*ADMITTED, judge, REVISE, submit(answer, "E3")]
    assert bool((await play(VERIFIED, tmp_path, script, budget=Budget(turns=6))).answer) == is_taken


async def test_a_stale_judgment_on_other_evidence_holds_nothing_back(tmp_path):
    judge = call("update_conclusions", judgments=[{"claim": "January is known", "evidence": ["E1"]}])
    assert (await play(VERIFIED, tmp_path, [*ADMITTED, judge, REVISE, submit("3900", "E2")])).answer


async def test_the_figure_as_first_printed_can_be_admitted_again(tmp_path):
    script = [*ADMITTED, REVISE, submit("4100"), call("add_evidence", **JANUARY), submit("4100", "E4")]
    played = await play(VERIFIED, tmp_path, script)
    assert "held back" in played.results[-2] and played.answer.text == "4100"
    assert played.results[-1] == "Admitted as E4. Note that 4100 is also a value of E1, which E3 superseded."


async def test_prose_is_no_way_round_the_hold(tmp_path):
    played = await play(VERIFIED, tmp_path, [*ADMITTED, SUM, REVISE, say("8000"), say("8000")])
    assert played.outcome == Outcome.NO_ANSWER


async def test_transcription_can_be_switched_off(tmp_path):
    script = [READ_MARCH, call("add_evidence", source="S1", fact="January", value=7), GIVE_UP]
    played = await play(without("check_transcription"), tmp_path, script)
    assert played.results[-1] == "Admitted as E1."
    assert (
        "Text of the source" not in played.everything_sent and "needs a quote" not in played.everything_sent
    )


async def test_binding_can_be_switched_off(tmp_path):
    script = [READ_MARCH, call("add_evidence", **JANUARY), READ_APRIL, REVISE]
    script += [call("calculate", code="4100 + 1"), call("calculate", code="E2"), submit("77")]
    played = await play(without("bind_calculations"), tmp_path, script)
    assert played.results[-2] == "C1 = 4101" and "NameError" in played.results[-1]
    assert played.answer.text == "77"


async def test_propagation_can_be_switched_off(tmp_path):
    script = [*ADMITTED, SUM, REVISE, submit("8000", "C1"), submit("8000", "E2", "E3")]
    played = await play(without("propagate_corrections"), tmp_path, script)
    assert played.results[-1].startswith("Refused: E1 is superseded")
    assert played.answer.text == "8000"
    assert "stale" not in played.everything_sent.lower()


async def test_with_every_check_off_it_is_the_published_harness(tmp_path):
    switches = ("check_transcription", "bind_calculations", "propagate_corrections", "bound_context")
    script = [READ_MARCH, call("add_evidence", source="S1", fact="A"), call("calculate", code="1"), GIVE_UP]
    unchecked = await play(
        VerifiedLongHarness(name="off", **dict.fromkeys(switches, False)), tmp_path, script
    )
    assert unchecked.requests == (await play(LongHarness(name="longharness"), tmp_path, script)).requests
