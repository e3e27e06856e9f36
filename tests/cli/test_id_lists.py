"""Files of IDs to erase, allow or deny. The model's users are 0 to 199, so a row number is an ID too."""

from pathlib import Path

import pytest

import kithrec as kr
from tests.support import interactions

WANTED = {117, 142, 163}
CLEAR = [
    "117\n142\n163\n",
    "\ufeff117\r\n\r\n 142 \r\n163",
    "user\n117\n142\n163\n",
    '"x"\n"117"\n"142"\n"163"\n',
    "117.0\n142.0\n163.0\n",
    "117,\n142,\n163,\n",
    ",user\n0,117\n1,142\n2,163\n",
    ",0\n0,117\n1,142\n2,163\n",
    "\tuser_id\n5\t117\n8\t142\n9\t163\n",
    '"","x"\n"1",117\n"2",142\n"3",163\n',
    '"x"\n"1" 117\n"2" 142\n"3" 163\n',
    "ticket;customer;asked\n1;117;2025-01-01\n2;142;2025-01-02\n3;163;2025-01-02\n",
    "117,by letter\n142,by phone\n163,by letter\n",
    "117,142,163\n",
    "117 142 163",
    "[117, 142, 163]\n",
    "[\n  117,\n  142,\n  163\n]\n",
]
AMBIGUOUS = ["0,117\n1,142\n2,163\n", "117,142\n163,170\n", "0,117\n", "a,b\n1,117\n2,142\n", "0 117\n1 142\n"]


@pytest.fixture
def numbered(cli):
    kr.Popularity().fit(interactions(*[(n, n) for n in range(200)])).save("model.kith")


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("text", CLEAR)
def test_an_erasure_removes_those_listed_and_names_them(cli, write, text):
    write(text, "ids.txt")
    assert "Removed 3 users: 117, 142, 163." in cli("update model.kith --remove-users ids.txt -o model.kith").err
    assert set(range(200)) - set(kr.load("model.kith").user_ids_) == WANTED


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("text", CLEAR)
def test_allow_and_deny_read_the_same_files(cli, write, text):
    write(text.replace("user", "item").replace("customer", "sku"), "ids.txt")
    for flag, items in (("--allow", WANTED), ("--deny", set(range(200)) - WANTED - {199})):
        rows = cli(f"recommend model.kith --user 199 -n 200 {flag} ids.txt").out.split()[1:]
        assert {int(row.split(",")[1]) for row in rows} == items


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("text", AMBIGUOUS)
@pytest.mark.parametrize("flag", ["--remove-users", "--remove-items"])
def test_an_ambiguous_erasure_changes_nothing(cli, write, text, flag):
    write(text, "ids.txt")
    before = Path("model.kith").read_bytes()
    assert "is ambiguous, so nothing was removed" in cli(f"update model.kith {flag} ids.txt -o model.kith", 2).err
    assert Path("model.kith").read_bytes() == before


def test_a_line_that_is_an_id_stays_that_id(cli, write):
    names = ["user", "Crosby, Stills", "Crosby", "Stills", '12" mix', "a b", "a", "b", "[a]"]
    kr.Popularity().fit(interactions(*[(name, 1) for name in names])).save("model.kith")
    for listed in (["user", "Crosby, Stills", '12" mix', "a b"], ["Crosby, Stills"], ["[a]"]):
        write("\n".join(listed), "ids.txt")
        cli("update model.kith --remove-users ids.txt -o new.kith")
        assert set(names) - set(kr.load("new.kith").user_ids_) == set(listed)


def test_unknown_items_may_be_denied_but_are_not_enough_to_allow(cli, write):
    write("new-1\nnew-2\n", "ids.txt")
    denied = cli("recommend model.kith --deny ids.txt")
    assert (denied.out, "knows none of the items" in denied.err) == (cli("recommend model.kith").out, True)
    assert "knows none of the items" in cli("recommend model.kith --allow ids.txt", status=2).err
