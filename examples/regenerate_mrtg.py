"""Makes the example MRTG log again: `python -m examples.regenerate_mrtg`. It needs MRTG.

SIMULATED traffic, logged by MRTG's own `rateup`. A guest on a netback with two 32-bit queues sends
40 Mbit/s until 20 January 2026, and then 400 Mbit/s. It receives 10 Mbit/s throughout.
"""

from pathlib import Path

import numpy as np

from bench import audit_graphs as graphs

LOG = Path(__file__).resolve().parent / "simulated-mrtg.log"

QUIET_DAYS, BUSY_DAYS = 19, 22


def polls() -> tuple[graphs.Polled, graphs.Polled]:
    rng, days = np.random.default_rng(1), QUIET_DAYS + BUSY_DAYS
    sent = graphs.traffic(rng, graphs.smooth, days, 40)
    sent[QUIET_DAYS * graphs.POLLS_A_DAY :] *= 10
    received = graphs.traffic(rng, graphs.noisy, days, 10)
    rx, tx = (graphs.poll(rng, rates, 2, slice(None), offset=2) for rates in (sent, received))
    return rx, tx


if __name__ == "__main__":
    LOG.unlink(missing_ok=True)
    graphs.write_mrtg_log(LOG, *polls())
