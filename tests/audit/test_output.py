"""An audit's text table."""

from datetime import timezone

import pytest

from countermon.audit.model import WRONG, MonthAudit, SeriesAudit
from countermon.audit.output import print_text
from countermon.billing.period import Calendar


@pytest.mark.parametrize(
    ("counted", "total", "total_max", "error"),
    [
        (800, 1000, 1000, "-20.0%"),
        (800, 1000, 4000, "-80.0% to -20.0%"),
        (1250, 1000, 12_500, "-90.0% to +25.0%"),  # hidden wraps: not even the sign is known
        (1000, 1000, 2000, "-50.0% to +0.0%"),
        (1000, 1000, 1000, "-"),
        (5, 0, 0, "-"),
    ],
)
def test_the_error_covers_every_total_within_the_bounds(capsys, counted, total, total_max, error):
    month = MonthAudit("2026-01", counted, total, total_max, 0)
    print_text([SeriesAudit("vif1.0", "rx", WRONG, None, [month])], Calendar(timezone.utc))
    rows = [row for row in capsys.readouterr().out.splitlines() if "B " in row]
    assert [row.rpartition("B ")[2].strip() for row in rows] == [error, error]
