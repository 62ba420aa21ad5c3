import threading

import pytest

from mrcube.periodic import every


def fail_once_then_recover(**options):
    calls, recovered = [], threading.Event()

    def action():
        calls.append(None)
        if len(calls) == 1:
            raise OSError("a lost write")
        recovered.set()

    with every(0.001, action, **options):
        return recovered.wait(30)


def test_a_chore_that_fails_is_tried_again():
    assert fail_once_then_recover()


def test_one_failure_of_a_vital_chore_fails_the_work():
    with pytest.raises(OSError, match="a lost write"):
        fail_once_then_recover(vital=True)
