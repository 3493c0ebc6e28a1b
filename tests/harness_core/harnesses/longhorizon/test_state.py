from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from harness_core.harnesses.longhorizon.calls import Contract, Decide, HandInAudit, decide_arguments
from harness_core.harnesses.longhorizon.state import MOST_OTHER_RECORDS, Audit, State
from harness_core.tools import Refused

CONTRACT = Contract(goal="Do it.", criteria=["It is done."])
IDS = ["R1", "R2", "A1"]


def decide(state, decision="execute", **changes):
    return state.after(Decide(decision=decision, contract=CONTRACT, **changes))


def completing(audit, *ids):
    return [{"record": each, "status": "completed", "audit": audit} for each in ids]


def started():
    kinds = ["requirement", "requirement", "artifact"]
    return decide(State(), add=[{"kind": kind, "text": text} for kind, text in zip(kinds, IDS, strict=True)])


def audit(state, *verified, complete=False, **fields):
    report = HandInAudit(
        findings="Seen.", verified=verified, contract_met=True, task_complete=complete, answer="42", **fields
    )
    state.check_report(report)
    state.enter(Audit(len(state.audits) + 1, CONTRACT, None, report))


def void_audit(state):
    state.enter(Audit(len(state.audits) + 1, CONTRACT, None, None, "the auditor gave no report"))


def test_a_record_is_completed_only_by_citing_an_audit_that_verified_it():
    state = started()
    audit(state, "R1")
    audit(state, "R2")
    for cited in (None, 2, 3):
        with pytest.raises(Refused, match="audit 1"):
            decide(state, update=completing(cited, "R1"))
    with pytest.raises(Refused, match="no audit has verified it"):
        decide(state, update=completing(1, "A1"))
    record = decide(state, update=completing(1, "R1")).records["R1"]
    assert (record.status, record.audits) == ("completed", (1,))


def test_a_refutation_undoes_a_completion_for_good():
    state = started()
    audit(state, "R1")
    state = decide(state, update=completing(1, "R1"))
    audit(state, refuted=["R1"])
    assert state.records["R1"].status == "untrusted"
    with pytest.raises(Refused, match="refuted"):
        decide(state, update=completing(1, "R1"))


def test_a_requirement_cannot_be_dropped_and_an_id_is_never_given_twice():
    with pytest.raises(Refused, match="cannot be dropped"):
        decide(started(), drop=["R1"])
    state = decide(decide(started(), drop=["A1"]), add=[{"kind": "artifact", "text": "Another"}])
    assert list(state.records) == ["R1", "R2", "A2"]


def test_work_cannot_start_without_a_requirement():
    with pytest.raises(Refused, match="no requirement"):
        decide(State())


def test_a_contract_on_a_desktop_says_where_its_work_is():
    arguments = decide_arguments(has_desktop=True, has_user=False)
    with pytest.raises(ValidationError, match="work"):
        arguments(decision="execute", contract=CONTRACT.model_dump())
    assert (
        arguments(decision="execute", contract=CONTRACT.model_dump() | {"work": "gui"}).contract.work == "gui"
    )


def test_a_met_contract_is_not_a_complete_task():
    state = started()
    audit(state, "R1", "R2")
    with pytest.raises(Refused, match="did not find the whole task complete"):
        decide(state, "done", update=completing(1, "R1", "R2"))


def test_done_needs_every_requirement_completed():
    state = started()
    audit(state, "R1", "R2", complete=True)
    with pytest.raises(Refused, match="these are not: R2"):
        decide(state, "done", update=completing(1, "R1"))
    assert decide(state, "done", update=completing(1, "R1", "R2")).obstacle_to_done() is None


def test_a_complete_task_needs_every_requirement_verified_anew():
    state = started()
    audit(state, "R1")
    with pytest.raises(Refused, match="these are not: R1"):
        audit(state, "R2", complete=True)


def test_the_auditors_facts_join_the_state_up_to_a_bound():
    state = started()
    for number in range(MOST_OTHER_RECORDS):
        audit(state, facts=[f"Fact {number}"])
    assert (state.records["F2"].status, state.records["F2"].audits) == ("completed", (2,))
    with pytest.raises(Refused, match="Drop 1"):
        decide(state)
    assert "F1" not in decide(state, drop=["F1"]).records


ids = st.lists(st.sampled_from(IDS), unique=True)
change = st.fixed_dictionaries(
    {
        "record": st.sampled_from(IDS),
        "status": st.sampled_from(["completed", "completed", "pending", "blocked", "untrusted"]),
        "audit": st.none() | st.integers(1, 3),
    }
)
steps = st.one_of(
    st.tuples(st.just("audit"), ids, ids, st.booleans()),
    st.tuples(st.just("void")),
    st.tuples(st.sampled_from(["execute", "done"]), st.lists(change, max_size=3), ids),
)


@given(st.lists(steps, max_size=12))
def test_no_sequence_of_calls_breaks_the_guarantees(steps):
    state = started()
    for kind, *values in steps:
        earlier, snapshot = state, deepcopy(state)
        with suppress(Refused):
            if kind == "audit":
                audit(state, *values[0], refuted=values[1], complete=values[2])
            elif kind == "void":
                void_audit(state)
            else:
                state = decide(state, kind, update=values[0], drop=values[1])
        assert kind in ("audit", "void") or earlier == snapshot
        assert [record.text for record in state.requirements] == ["R1", "R2"]
        reports = {number: each.report for number, each in state.audits.items() if each.report}
        for record in state.records.values():
            if record.status == "completed":
                cited = record.audits[-1]
                assert record.id in reports[cited].verified
                assert not any(record.id in each.refuted for at, each in reports.items() if at > cited)
        if kind == "done" and state is not earlier:
            assert reports[len(state.audits)].task_complete
            assert {record.status for record in state.requirements} == {"completed"}
