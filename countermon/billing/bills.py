"""Usage against a plan: a guest's own, or the one that a customer's guests pool."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from countermon.billing.parts import Slots, measured
from countermon.billing.period import Period
from countermon.billing.plans import Plan
from countermon.billing.rows import Bill, Figures
from countermon.store.layout import RECEIVED, SENT, SLOT_MS


def bill(plan: Plan, figures: Figures, projected: Sequence[int]) -> Bill:
    """`projected` is sent, received and both."""
    billed = plan.billed(figures.sent_bytes, figures.received_bytes)
    expected = plan.pick(*projected)
    rate = plan.pick(
        figures.sent_p95_bits_per_second,
        figures.received_p95_bits_per_second,
        figures.sum_p95_bits_per_second,
    )
    quota, commit = plan.quota_bytes, plan.commit_bits_per_second
    return Bill(
        direction=plan.direction,
        billed_bytes=billed,
        quota_bytes=quota,
        quota_used_ratio=billed / quota if quota else None,
        projected_bytes=expected,
        projected_ratio=expected / quota if quota else None,
        overage_bytes=max(billed - quota, 0) if quota else None,
        commit_bits_per_second=commit,
        billed_p95_bits_per_second=rate,
        overage_bits_per_second=round(max(rate - commit, 0.0), 2) if commit else None,
    )


def project(slots: Slots, period: Period, now_ms: int, read_until_ms: int) -> list[int]:
    """One guest's bytes at the period's end: sent, received and both."""
    sums = slots.sums()
    so_far = [sums[SENT], sums[RECEIVED], sums[SENT] + sums[RECEIVED]]
    if now_ms >= period.end_ms or not any(so_far):
        return so_far
    # From its first slot, so that a guest made in mid-cycle is not projected too low.
    first_ms = int(slots.times[measured(slots.amounts).argmax()])
    elapsed_ms = max(read_until_ms - first_ms, SLOT_MS)
    return [max(each * (period.end_ms - first_ms) // elapsed_ms, each) for each in so_far]


def pooled_plan(plans: Sequence[Plan]) -> Plan:
    """A guest with no quota adds nothing to the pool's, but an unlimited one lifts it."""
    unlimited = any(plan.is_unlimited for plan in plans)
    return replace(
        plans[0],
        quota_bytes=None if unlimited else sum(plan.quota_bytes or 0 for plan in plans) or None,
        commit_bits_per_second=sum(plan.commit_bits_per_second or 0 for plan in plans) or None,
    )


def pool_conflicts(plans: Sequence[Plan], cycle_of: Callable[[Plan], Period]) -> Iterator[str]:
    """Why the guests of a customer cannot be added up."""
    firsts: dict[str, Plan] = {}
    told = set()
    for plan in plans:
        if not plan.customer:
            continue
        first = firsts.setdefault(" ".join(plan.customer.casefold().split()), plan)
        if plan.customer != first.customer:
            problem = f"{first.customer!r} and {plan.customer!r} may be one customer"
        elif plan.direction != first.direction:
            problem = f"the guests of {plan.customer} differ in direction"
        elif cycle_of(plan) != cycle_of(first):
            problem = f"the guests of {plan.customer} differ in cycle_day"
        else:
            continue
        if first.line not in told:
            told.add(first.line)
            yield f"lines {first.line} and {plan.line} of the plans: {problem}; make them agree"
