from runner.execution.scheduling.ledger import Ledger


def test_calls_in_flight_take_half_of_what_is_left_and_a_lone_call_all_of_it():
    ledger = Ledger(cap=12, spent=2)
    assert ledger.covers(10)
    assert not ledger.covers(10.01)
    while ledger.covers(1):
        ledger.reserve(1)
    assert ledger.reserved == 5
