import pytest

from countermon.config.model import StaticGuest
from countermon.errors import UserError
from countermon.guests.names import vif_of
from countermon.guests.owners import Directory, Owner
from tests.guests.dom0 import BOOT_ID, uuid

MAC = "00:16:3e:00:00:01"


def nic(name, domid=7, ifindex=None, device=None, its_uuid=None):
    device = device or f"vif{domid}.0"
    return (
        f"nic {device} {ifindex or domid + 100} {domid} 0 {its_uuid or uuid(domid)} {MAC} - {name}"
    )


def mapping(*lines, toolstack="xl"):
    return "\n".join([f"countermon-guests 1 {BOOT_ID} {toolstack}", *lines, "end", ""])


def directory(*lines, guest_key="auto", static=(), toolstack="xl"):
    loaded = Directory(guest_key, static)
    loaded.load(mapping(*lines, toolstack=toolstack))
    return loaded


@pytest.mark.parametrize("device", ["vif17.2", "vif17.2-emu", "tap17.2"])
def test_a_toolstacks_interface_name_gives_domain_and_nic(device):
    assert vif_of(device) == (17, 2)


@pytest.mark.parametrize(
    "device", ["eth0", "tap0", "vif1.0.100", "vif1.0\n", "xvif1.0", "vif².0", f"vif{'9' * 5000}.0"]
)
def test_other_names_give_nothing(device):
    assert vif_of(device) is None


@pytest.mark.parametrize(
    ("guest_key", "toolstack", "key"),
    [
        ("auto", "xl", "web"),
        ("auto", "xapi", uuid(7)),
        ("name", "xapi", "web"),
        ("uuid", "xl", uuid(7)),
        ("mac", "xl", MAC),
    ],
)
def test_guest_key_chooses_what_identifies_a_guest(guest_key, toolstack, key):
    owners = directory(nic("web"), guest_key=guest_key, toolstack=toolstack)
    assert owners.owner("vif7.0", (7, 0), 107) == Owner(key, "0", "web", uuid(7))


def test_a_reused_domain_id_is_never_given_to_the_old_guest():
    owners = directory(nic("old", ifindex=20))
    assert owners.owner("vif7.0", (7, 0), 31) is None
    assert owners.owner("vif7.0", None, 31) is None
    owners.load(mapping(nic("new", ifindex=31, its_uuid=uuid(8))))
    assert owners.owner("vif7.0", (7, 0), 31).guest == "new"
    assert owners.owner("vif7.0", None, 20) is None  # an agent still lists the old interface


def test_an_agent_that_numbers_interfaces_its_own_way_gets_no_wrong_owner():
    owners = directory(nic("web", ifindex=20))
    assert owners.owner("eth0", None, 20) is None
    assert owners.owner("vif8.0", None, 20) is None


def test_the_owner_is_known_on_both_sides_of_a_vifname_rename():
    assert directory(nic("web")).owner("shop", (7, 0), 107).guest == "web"
    renamed = directory(nic("web", device="shop"))
    assert renamed.owner("vif7.0", None, 107).guest == "web"
    assert renamed.owner("shop", None, 107).guest == "web"


def test_without_an_ifindex_the_name_decides_unless_the_device_says_otherwise():
    owners = directory(nic("web", device="shop"))
    assert owners.owner("shop", None, None).guest == "web"
    assert owners.owner("shop", (9, 0), None) is None


def test_a_renamed_guest_keeps_its_key_under_uuid_and_gets_a_new_one_under_name():
    owners = directory(nic("before"), guest_key="uuid")
    owners.load(mapping(nic("after")))
    assert owners.owner("vif7.0", None, 107) == Owner(uuid(7), "0", "after", uuid(7))
    owners.configure("name", ())
    assert owners.owner("vif7.0", None, 107).guest == "after"


@pytest.mark.parametrize("suffix", ["--incoming", "--migratedaway"])
def test_a_migrating_guest_is_known_by_its_real_name(suffix):
    owner = directory(nic("web" + suffix)).owner("vif7.0", None, 107)
    assert owner == Owner("web", "0", "web", uuid(7))


def test_an_incoming_guest_has_no_key_while_another_has_its_name():
    owners = directory(nic("web--incoming", domid=2), nic("web"))
    assert owners.owner("vif2.0", None, 102) is None
    assert owners.owner("vif7.0", None, 107).guest == "web"


@pytest.mark.parametrize("last", ["0", "1"])
def test_a_temporary_uuid_is_no_key_under_xapi_but_an_ordinary_one_under_xl(last):
    odd = uuid(7)[:24] + "00000000000" + last
    line = nic("web", its_uuid=odd)
    assert directory(line, toolstack="xapi").owner("vif7.0", None, 107) is None
    assert directory(line, guest_key="uuid").owner("vif7.0", None, 107).guest == odd


def test_namesakes_stay_apart_even_if_the_mapping_does_not_mark_them():
    owners = directory(nic("web", domid=8), nic("web"))
    assert owners.owner("vif7.0", None, 107).guest == "web"
    assert owners.owner("vif8.0", None, 108).guest == f"web@{uuid(8)}"


def test_an_unusable_mapping_leaves_the_old_in_force():
    owners = directory(nic("web"))
    with pytest.raises(UserError):
        owners.load(mapping(nic("other")).removesuffix("end\n"))
    assert owners.owner("vif7.0", None, 107).guest == "web"
    assert owners.boot_id == BOOT_ID


def test_the_config_names_guests_without_a_mapping():
    static = [StaticGuest("vif3.1", "a"), StaticGuest("eth2", "b"), StaticGuest("p", "b", nic="x")]
    owners = Directory("auto", static)
    assert owners.boot_id is None
    assert owners.owner("vif3.1", None, 5) == Owner("a", "1", "a", "")
    assert owners.owner("eth2", None, None) == Owner("b", "0", "b", "")
    assert owners.owner("p", None, None) == Owner("b", "x", "b", "")


def test_the_config_overrules_the_mapping_until_a_reload_drops_the_entry():
    owners = directory(nic("web"), static=[StaticGuest("vif7.0", "customer")])
    assert owners.owner("vif7.0", (7, 0), 107).guest == "customer"
    owners.configure("auto", ())
    assert owners.owner("vif7.0", (7, 0), 107).guest == "web"


@pytest.mark.parametrize(("guest_key", "key"), [("auto", "a"), ("uuid", uuid(1)), ("mac", MAC)])
def test_entries_with_one_name_are_one_guest_and_a_missing_key_is_the_name(guest_key, key):
    static = [
        StaticGuest("p0", "a"),
        StaticGuest("p1", "a", uuid=uuid(1).upper(), mac=MAC.upper()),
        StaticGuest("p2", "a", mac="00:16:3e:00:00:02"),
        StaticGuest("p3", "b"),
    ]
    owners = Directory(guest_key, static)
    assert [owners.owner(f"p{n}", None, None).guest for n in range(4)] == [key, key, key, "b"]


def test_entries_with_one_name_and_two_uuids_are_two_guests():
    owners = Directory("name", [StaticGuest(f"p{n}", "a", uuid=uuid(n)) for n in (1, 2)])
    assert [owners.owner(f"p{n}", None, None).guest for n in (1, 2)] == ["a", f"a@{uuid(2)}"]
