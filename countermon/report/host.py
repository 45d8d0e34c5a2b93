"""Judges a host: whether its netback has the fault, and how that is known."""

from collections.abc import Iterable

from countermon.core.driver import Proof
from countermon.core.physics import NARROW_BITS, WIDE_BITS
from countermon.core.reading import SIDE_NAMES
from countermon.report.model import HostReport, Verdict
from countermon.sources import netback
from countermon.sources.uname import Kernel

_Judgement = tuple[Verdict, str | None, str]


def host_report(
    target: str, proof: Proof | None, kernel: Kernel | None, has_vif: bool, silence: str | None
) -> HostReport:
    """`silence` is why the host does not answer, if it does not."""
    judgement: _Judgement
    if proof and proof.bits == NARROW_BITS:
        judgement = "affected", proof.basis, _in_words(proof)
    elif silence:
        judgement = "unknown", None, silence
    elif not has_vif:
        judgement = "unknown", None, "no vif is read there"
    elif proof and proof.bits == WIDE_BITS:
        judgement = "healthy", proof.basis, _in_words(proof)
    else:
        judgement = _by_kernel(kernel, proof)
    verdict, basis, message = judgement
    release = kernel.release if kernel else None
    return HostReport(target=target, verdict=verdict, basis=basis, kernel=release, message=message)


def _by_kernel(kernel: Kernel | None, odd_width: Proof | None) -> _Judgement:
    """Vendors backport both the fault and the fix, so a version proves nothing."""
    unproven = "no reading proves a width"
    if kernel and netback.had_the_fault(kernel):
        return "suspect", "kernel", f"Linux {kernel.release} had the fault; {unproven}"
    if kernel and netback.word_bits(kernel) == NARROW_BITS:
        return "suspect", "kernel", f"dom0 has 32 bits ({kernel.machine}); {unproven}"
    if odd_width:
        return "unknown", None, f"{_in_words(odd_width)}; no netback has that width"
    if kernel is None:
        return "unknown", None, f"{unproven}, and the agent's sysDescr names no Linux kernel"
    if netback.is_fixed(kernel):
        return "healthy", "kernel", f"Linux {kernel.release} has the fix, and no reading disagrees"
    return "unknown", None, f"{unproven}, and Linux {kernel.release} on {kernel.machine} is no sign"


def _in_words(proof: Proof) -> str:
    bits, basis, device, side, seen = proof
    name = f"{device} {SIDE_NAMES[side]}"
    if basis == "type":
        return f"the agent serves {name} as a Counter32, whatever the kernel has"
    if basis == "configured":
        return f"the config says that {name} is {bits} bits wide"
    if basis == "maximum" or seen is None:
        return f"{name} is too high for a sum of 32-bit queues"
    if basis == "packets":
        return f"{name} showed {seen[0]:,} bytes for {seen[1]:,} packets, so it has wrapped"
    return f"{name} fell from {seen[0]:,} to {seen[1]:,}: a wrap at {bits} bits"


def best_founded(reports: Iterable[HostReport]) -> HostReport:
    """Of several on one host. The first wins a tie."""
    return max(
        reports,
        key=lambda r: (r.verdict == "affected", r.basis is not None, r.basis != "kernel"),
    )
