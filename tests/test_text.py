import io

import pytest

from countermon.text import decode_file

TEXT = "guest\r\ndéjà \N{GRINNING FACE}\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_file_reads_the_same_in_any_form_of_unicode(encoding, mark):
    assert decode_file(io.BytesIO((mark + TEXT).encode(encoding)), "strict").read() == TEXT


def test_no_code_page_is_guessed():
    file = io.BytesIO("déjà".encode("cp1252"))
    assert decode_file(file, "backslashreplace").read() == r"d\xe9j\xe0"
