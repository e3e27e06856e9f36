"""Files of IDs to erase, allow or deny. The model's users are 0 to 199, so a row number is an ID too."""

import re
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
    "sep=,\nuser,asked\n117,May\n142,May\n163,June\n",
    'user,note\n117,"by letter,\n5\n""urgent"""\n142,\n163,by phone\n',
    "117,142,163\n",
    "117 142 163",
    "[117, 142, 163]\n",
    "[\n  117,\n  142,\n  163\n]\n",
]
AMBIGUOUS = ["0,117\n1,142\n2,163\n", "117,142\n163,170\n", "0,117\n", "a,b\n1,117\n2,142\n", "0 117\n1 142\n"]
AMBIGUOUS += ["Leavers\n117,5\n142,7\n"]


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
    for case, listed in enumerate((["user", "Crosby, Stills", '12" mix', "a b"], ["Crosby, Stills"], ["[a]"])):
        path = f"model-{case}.kith"  # A file remembers its erasures.
        kr.Popularity().fit(interactions(*[(name, 1) for name in names])).save(path)
        write("\n".join(listed), "ids.txt")
        cli(f"update {path} --remove-users ids.txt -o new-{path}")
        assert set(names) - set(kr.load(f"new-{path}").user_ids_) == set(listed)


def test_an_unknown_name_that_begins_with_a_known_one_erases_nobody(cli, write):
    kr.Popularity().fit(interactions(*[(name, 1) for name in ("Crosby", "Young", "Stills")])).save("model.kith")
    write("Young\nCrosby, Nash\n", "ids.txt")
    assert "nothing was removed" in cli("update model.kith --remove-users ids.txt -o new.kith", 2).err


def test_unknown_items_may_be_denied_but_are_not_enough_to_allow(cli, write):
    write("new-1\nnew-2\n", "ids.txt")
    denied = cli("recommend model.kith --deny ids.txt")
    assert (denied.out, "knows none of the items" in denied.err) == (cli("recommend model.kith").out, True)
    assert "knows none of the items" in cli("recommend model.kith --allow ids.txt", status=2).err


def lists_of(out):
    lists = {}
    for row in out.split()[1:]:
        lists.setdefault(int(row.split(",")[0]), set()).add(int(row.split(",")[1]))
    return lists


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pairs.csv", "user,item\n1,117\n2,142\n1,163\n"),
        ("pairs.txt", "\ufeffSKU;Customer ID;sent\r\n117;1;May\r\n142;2.0;May\r\n163;1;June\r\n"),
        ("pairs.csv", ',"user","item"\n0,1,117\n1,2,142\n2,1,163\n'),
        ("pairs.txt", "user item\n1 117\n2 142\n1 163\n"),
        ("pairs.jsonl", '{"user": 1, "item": 117}\n{"user": 2, "item": 142}\n{"user": 1, "item": 163}\n'),
    ],
)
def test_a_file_of_pairs_holds_for_each_user_alone(cli, write, name, text):
    write(text, name)
    own = {1: {117, 163}, 2: {142}}
    command = "recommend model.kith --user 1 --user 2 --user 3 -n 200"
    assert lists_of(cli(f"{command} --allow {name}").out) == own
    assert lists_of(cli(f"{command} --candidates {name}").out) == own
    denied = lists_of(cli(f"{command} --deny {name}").out)
    assert denied == {user: set(range(200)) - {user} - own.get(user, set()) for user in (1, 2, 3)}
    for command in ("similar model.kith --item 1", "recommend model.kith --for-item 1"):
        assert "--deny has pairs of user and item" in cli(f"{command} --deny {name}", 2).err


@pytest.mark.parametrize("name", ["sent.csv", "sent.parquet"])
def test_last_weeks_lists_can_be_denied(cli, name):
    cli(f"recommend model.kith -n 3 -o {name}")
    later = [row.split(",")[:2] for row in cli(f"recommend model.kith -n 2 --deny {name}").out.split()[1:]]
    assert later == kr.load("model.kith").recommend(n=5).query("rank > 3")[["user", "item"]].to_numpy().tolist()


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("flag", ["--allow", "--deny"])
@pytest.mark.parametrize(
    "text",
    [
        "5,117\n8,142\n",
        "5,117\n",
        "shopper,item\n1,117\n2,142\n",
        "item,who,day\n117,9,a\n117,4,b\n",
        "uid,item\n900,117\n901,142\n",
        "Not wanted\n5,117\n8,142\n",
        "5 117\n8 142\n",
    ],
)
def test_what_may_be_pairs_is_not_applied_to_everyone(cli, write, text, flag):
    write(text, "ids.txt")
    assert "each user's own items" in cli(f"recommend model.kith {flag} ids.txt", 2).err


@pytest.mark.parametrize("text", ["jazz-fan-001,jazz-002\njazz-fan-002,jazz-003\n", "jazz-fan-001 jazz-002\n"])
def test_pairs_of_names_with_no_header_are_refused(cli, write, text):
    write(text, "ids.txt")
    assert "may pair users with items" in cli("recommend model.kith --deny ids.txt", 2).err


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("text", ["item,stock\n117,5\n142,3\n", "item,title,aisle\n117,Tea,5\n142,Jam,3\n"])
def test_the_details_of_items_are_not_taken_for_users(cli, write, text):
    write(text, "ids.txt")
    assert lists_of(cli("recommend model.kith --user 1 --allow ids.txt").out) == {1: {117, 142}}


@pytest.mark.usefixtures("numbered")
def test_a_page_of_candidates_comes_back_whole(cli, write):
    write("\n".join(map(str, [900, *range(20)])), "page.txt")
    command = "recommend model.kith --user 1 --candidates page.txt"
    assert lists_of(cli(f"{command} --no-exclude-seen").out) == {1: {900, *range(20)}}
    assert len(lists_of(cli(f"{command} --no-exclude-seen -n 10").out)[1]) == 10
    assert "already has" in cli(command).err
    assert "already has" not in cli(f"{command} --exclude-seen").err


@pytest.mark.parametrize(
    "command",
    [
        "recommend model.kith --for-item jazz-001 --on-unknown skip",
        "recommend model.kith --for-text jazz --on-unknown skip",
        "recommend model.kith --workers 1 -o lists.parquet --on-unknown skip",
        "similar model.kith --user jazz-fan-001 --approximate",
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(cli, command):
    assert re.search("--on-unknown|--approximate|--for-text takes no", cli(command, 2).err)


def test_nested_pairs_have_the_training_files_names(cli, write):
    line = '{{"buyer": {{"id": {0}}}, "lines": [{{"sku": {1}}}]}}\n'.format
    log = write("".join(line(n, n) for n in range(3)), "log.jsonl")
    kr.Popularity().fit(kr.Interactions.read(log, user="buyer.id", item="lines.sku")).save("model.kith")
    write(line(0, 1), "sent.jsonl")
    assert lists_of(cli("recommend model.kith --user 0 --user 2 --deny sent.jsonl").out) == {0: {2}, 2: {0, 1}}
