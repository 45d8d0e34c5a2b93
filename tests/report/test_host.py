import pytest

from countermon.core.driver import Proof
from countermon.report.host import host_report
from countermon.sources.uname import Kernel, kernel_in

OLD, NEW = Kernel("4.4.60", "x86_64"), Kernel("6.1.0", "x86_64")
WRAP, WIDE = Proof(32, "wrap", "vif1.0", 0, (9, 1)), Proof(64, "maximum", "vif1.0", 0)


@pytest.mark.parametrize(
    ("description", "verdict"),
    [
        ("Linux xen1 3.15.10 #1 SMP x86_64", "unknown"),
        ("Linux xen1 3.16.0-4-amd64 #1 SMP Debian 3.16.43-2 (2017-04-30) x86_64", "suspect"),
        ("Linux xen1 3.10.0+2 #1 SMP Tue Dec 9 12:45:36 EST 2014 x86_64", "suspect"),
        ("Linux xen1 3.10.68-11.el6.centos.alt.x86_64 #1 SMP x86_64", "unknown"),
        ("Linux xen1 4.4.0+10 #1 SMP x86_64", "suspect"),
        ("Linux xen1 4.4.302 #1 SMP x86_64", "suspect"),
        ("Linux xen1 4.9.67 #1 SMP x86_64", "suspect"),
        ("Linux xen1 4.9.68 #1 SMP x86_64", "healthy"),
        ("Linux xen1 4.9.0-4-amd64 #1 SMP Debian 4.9.65-3 (2017-12-03) x86_64", "suspect"),
        ("Linux xen1 4.9.0-8-amd64 #1 SMP Debian 4.9.130-2 (2018-10-27) x86_64", "healthy"),
        ("Linux xen1 4.10 x86_64", "healthy"),
        ("Linux xen1 4.19.0+1 #1 SMP x86_64", "healthy"),
        ("Linux xen1 6.1.0 #1 SMP aarch64", "healthy"),
        ("Linux xen1 6.1.0 #1 SMP i686", "suspect"),
        ("Linux xen1 6.1.0 #1 SMP armv7l", "suspect"),
        ("Linux xen1 6.1.0 #1 SMP", "unknown"),
        ("Our Xen host in rack 4.10", "unknown"),
        ("", "unknown"),
    ],
)
def test_without_proof_the_kernel_decides_and_the_basis_says_so(description, verdict):
    report = host_report("xen1", None, kernel_in(description), True, None)
    assert (report.verdict, report.basis) == (verdict, None if verdict == "unknown" else "kernel")


@pytest.mark.parametrize(
    ("proof", "kernel", "has_vif", "silence", "expected"),
    [
        (WRAP, NEW, True, None, ("affected", "wrap")),
        (WRAP, NEW, False, "no answer", ("affected", "wrap")),
        (WIDE, OLD, True, None, ("healthy", "maximum")),
        (WRAP._replace(bits=40), NEW, True, None, ("unknown", None)),
        (None, NEW, False, None, ("unknown", None)),
        (None, OLD, False, None, ("unknown", None)),
        (None, NEW, True, "no answer", ("unknown", None)),
    ],
)
def test_readings_come_before_the_kernel(proof, kernel, has_vif, silence, expected):
    report = host_report("xen1", proof, kernel, has_vif, silence)
    assert (report.verdict, report.basis) == expected
