import threading
from functools import partial

import pytest

from kentron.algorithms.runtime.execution import (
    CancelledError,
    Control,
    check_cancelled,
    current_control,
    stage,
    supervised,
)
from kentron.algorithms.runtime.side_by_side import side_by_side


def until_cancelled(both):
    both.wait(10)
    while True:
        check_cancelled()


def test_calls_overlap_share_the_threads_and_report_as_one_stage():
    both, reports = threading.Barrier(2), []

    def call(number):
        both.wait(10)
        with stage("inner", 0.5, 1):
            return number, current_control().threads

    with supervised(Control(6), lambda *each: reports.append(each)), stage("outer", 0, 1):
        answers = side_by_side([partial(call, number) for number in range(4)], 2)
    assert answers == [(number, 3) for number in range(4)]
    names, fractions = zip(*reports, strict=True)
    assert set(names) == {"outer"}
    assert list(fractions) == sorted(fractions)
    assert fractions[-1] > 0.4


@pytest.mark.parametrize("error", [ZeroDivisionError, CancelledError])
def test_an_error_or_a_cancellation_stops_the_other_lane(error):
    both, control = threading.Barrier(2), Control(2)

    def stop():
        both.wait(10)
        control.cancelled = error is CancelledError or 1 / 0

    with supervised(control), pytest.raises(error):
        side_by_side([partial(until_cancelled, both), stop], 2)
