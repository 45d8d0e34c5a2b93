from datetime import datetime

import pytest

from countermon.dates import parse_date


@pytest.mark.parametrize("text", ["2026-03-02", "2026-W10-1", "2026-061", "2026-03-01T24:00"])
def test_every_form_of_iso_8601_is_read_and_left_without_a_zone(text):
    assert parse_date(text, iso_only=True) == datetime(2026, 3, 2)


@pytest.mark.parametrize("text", ["01/02/2026", "March", "10"])
def test_iso_only_guesses_nothing(text):
    assert parse_date(text, iso_only=True) is None


@pytest.mark.parametrize("iso_only", [True, False])
def test_an_offset_of_more_than_a_day_is_no_date(iso_only):
    assert parse_date("2026-03-01T10:00+99:00", iso_only=iso_only) is None
