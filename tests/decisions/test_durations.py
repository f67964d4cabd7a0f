from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.model.durations import age, length_of, time_until

NOW = datetime(2027, 1, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    ("time", "words"),
    [
        (timedelta(seconds=-5), "0 seconds"),
        (timedelta(seconds=1), "1 second"),
        (timedelta(seconds=119), "119 seconds"),
        (timedelta(minutes=2), "2 minutes"),
        (timedelta(hours=47), "47 hours"),
        (timedelta(days=729), "729 days"),
        (timedelta(days=730), "2 years"),
        (timedelta(days=3650), "10 years"),
    ],
)
def test_a_length_takes_the_largest_unit_of_which_it_has_two(time, words):
    assert length_of(time) == words


def test_the_past_and_the_future():
    assert age(NOW - timedelta(days=1200), NOW) == "3 years ago"
    assert time_until(NOW + timedelta(days=61), NOW) == "in 61 days"


def test_the_end_of_the_operators_certificates_is_never():
    assert time_until(datetime(9999, 12, 31, tzinfo=UTC), NOW) == "never"
    assert time_until(NOW + timedelta(days=99 * 365), NOW) == "in 99 years"
