import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.errors import UserError
from countermon.snmp_pass.protocol import OidTable, serve

TABLE = OidTable({(1, 6, 10): 2**64 - 1, (1, 6, 9): 5, (1, 10, 9): 7})


def answers(requests):
    written = io.BytesIO()
    serve(io.BytesIO(requests), written, lambda: TABLE)
    return written.getvalue()


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (b"PING\n", b"PONG\n"),
        (b"get\n.1.6.9\n", b".1.6.9\ncounter64\n5\n"),
        (b"get\r\n1.6.9\r\n", b".1.6.9\ncounter64\n5\n"),
        (b"get\n.1.6\n", b"NONE\n"),
        (b"get\nifHCInOctets.9\n", b"NONE\n"),
        (b"getnext\n.1.6\n", b".1.6.9\ncounter64\n5\n"),
        (b"getnext\n.1.6.9\n", b".1.6.10\ncounter64\n18446744073709551615\n"),
        (b"getnext\n.1.6.10.1\n", b".1.10.9\ncounter64\n7\n"),
        (b"getnext\n.1.10.9\n", b"NONE\n"),
        (b"set\n.1.6.9\ninteger 1\nPING\n", b"not-writable\nPONG\n"),
        (b"PING\n\nPING\n", b"PONG\n"),
    ],
)
def test_each_request_gets_the_answer_that_snmpd_expects(requests, expected):
    assert answers(requests) == expected


def test_an_endless_line_is_refused():
    with pytest.raises(UserError, match="limit"):
        answers(b"get\n" + b".1" * 100_000)


@given(
    st.lists(
        st.sampled_from([b"PING", b"get", b"getnext", b"set"])
        | st.from_regex(rb"[.0-9]{1,30}", fullmatch=True)
        | st.binary(max_size=20)
    )
)
def test_any_input_gets_whole_answers(lines):
    given_lines = answers(b"\n".join(lines)).splitlines()
    others = [line for line in given_lines if line not in (b"PONG", b"NONE", b"not-writable")]
    assert others[1::3] == [b"counter64"] * (len(others) // 3)
    assert len(others) % 3 == 0
