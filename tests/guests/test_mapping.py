import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.errors import UserError
from countermon.guests.mapping import MAX_BYTES, MAX_LINES, Nic, parse
from countermon.guests.mapping_file import MappingFile
from countermon.guests.owners import Directory

BOOT_ID = "5f0c1a52-9d5e-4a58-8d0b-0e7f3c1d2a44"
UUID = "c298bf36-006a-11f2-8822-020000000001"

# Helpers of this version stay on old hosts for years, so this text must always be read.
VERSION_1 = f"""\
countermon-guests 1 {BOOT_ID} xl
nic shop 4 1 0 {UUID} 00:16:3e:00:00:0a - caf%c3%a9%201
nic vif2.1-emu 9 2 1 {UUID} 00:16:3e:00:00:0a name,mac -
end
"""


def test_version_1_is_read():
    mac = "00:16:3e:00:00:0a"
    assert parse(VERSION_1) == (
        BOOT_ID,
        "xl",
        (
            Nic("shop", 4, (1, 0), UUID, mac, frozenset(), "café 1"),
            Nic("vif2.1-emu", 9, (2, 1), UUID, mac, frozenset({"name", "mac"}), ""),
        ),
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\r\n"), ("end\n", "end"), ("end", "\nrate 1 2\nend"), ("%201", "%201 later")],
)
def test_line_ends_and_a_newer_helpers_additions_change_nothing(old, new):
    assert parse(VERSION_1.replace(old, new)) == parse(VERSION_1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "does not start with"),
        ("/bin/cat: mapping: No such file or directory", "No such file"),
        (VERSION_1.replace("guests 1", "guests 2"), "upgrade countermon"),
        (VERSION_1.replace(BOOT_ID, "x"), "first line"),
        (VERSION_1[:-20], "cut short"),
        (VERSION_1.replace("shop 4", "shop four"), "line 2 "),
        (VERSION_1.replace("shop 4", "shop " + "4" * 5000), "line 2 "),
        (VERSION_1.replace("shop 4", "shop 9"), "line 3 .* repeats ifindex 9"),
        ("x" * (MAX_BYTES + 1), "over 8 MiB"),
        ("\n" * (MAX_LINES + 1), "lines"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_mapping_is_refused_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        parse(text)


@st.composite
def damaged(draw):
    text = VERSION_1
    pieces = st.sampled_from([" ", "\n", "%", "%ff", "%00", "-", "nic ", "end", "\ud800", "9" * 11])
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(pieces | st.text()) + text[start + draw(st.integers(0, 40)) :]
    return text


@given(damaged() | st.text(), st.sampled_from(["auto", "name", "uuid", "mac"]))
def test_fuzzed_text_gives_a_one_line_error_or_owners_that_can_be_exported(text, guest_key):
    directory = Directory(guest_key, ())
    try:
        directory.load(text)
    except UserError as error:
        assert str(error).isprintable() and len(str(error)) < 1000
        return
    for nic in parse(text).nics:
        owner = directory.owner(nic.device, nic.vif, nic.ifindex)
        assert owner is None or all(field.encode() for field in owner[:4])


@given(st.integers(0, len(VERSION_1)))
def test_a_mapping_cut_anywhere_is_never_taken_for_a_smaller_one(length):
    with suppress(UserError):
        assert parse(VERSION_1[:length]) == parse(VERSION_1)


def test_the_file_is_given_once_for_each_change(tmp_path, caplog):
    path = tmp_path / "mapping"
    file = MappingFile(path, BOOT_ID)
    assert file.changed_text() is None
    for text in (VERSION_1, VERSION_1.replace("shop", "mail")):
        (tmp_path / "new").write_text(text)
        (tmp_path / "new").rename(path)
        assert [file.changed_text(), file.changed_text()] == [text, None]
    assert not caplog.records


def too_large(path):
    path.touch()
    os.truncate(path, 2**40)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text(VERSION_1.replace(BOOT_ID, UUID)), "another boot"),
        (too_large, "over 8 MiB"),
        (os.mkfifo, "not a plain file"),
        (lambda path: path.symlink_to(path), "symbolic links"),
    ],
)
def test_an_unusable_file_is_ignored_with_one_warning(tmp_path, caplog, make, cause):
    path = tmp_path / "mapping"
    make(path)
    file = MappingFile(path, BOOT_ID)
    assert [file.changed_text(), file.changed_text()] == [None, None]
    assert [cause in message for message in caplog.messages] == [True]
    path.unlink()
    path.write_text(VERSION_1)
    assert file.changed_text() == VERSION_1
