import os

from hypothesis import given
from hypothesis import strategies as st

from countermon.compression import gzip
from countermon.daemon.persistence.journal import Journal

parts = st.lists(st.sampled_from([b"a", b"b" * 50, os.urandom(9000)]), min_size=1, max_size=4)


@given(writes=st.lists(parts, min_size=1, max_size=8))
def test_each_write_reads_back_whole_whatever_it_shares_with_earlier_ones(tmp_path_factory, writes):
    journal = Journal(tmp_path_factory.mktemp("journal"))
    for members in writes:
        journal.write([gzip(member) for member in members])
        assert journal.read()[1 - journal.turn] == b"".join(members)
    journal.close()
