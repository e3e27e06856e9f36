import gzip
import logging
import warnings

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec._util import duckdb_connection
from tests.support import links, refused, triples

CLEAN = "user,artist,plays\nann,Björk,3\nbo,Can,1.5\nann,Can,2\n"
EXPECTED = {("ann", "Björk"): 3, ("bo", "Can"): 1.5, ("ann", "Can"): 2}
NAMES = {"user": "user", "item": "artist", "value": "plays"}
read = kr.Interactions.read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "   ").replace("\n", " \n "),
        CLEAN.replace("\nbo", "\n   \nbo") + " \t\n",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\nbo", "\n,,\nbo") + ",,\n",
        CLEAN.replace("\n", ",extra\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("user,artist", " User ,ARTIST"),
        CLEAN.replace("ö", "o\u0308"),
        CLEAN.replace("ann", '"ann"').replace(",3", ',"3"'),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "plays,artist,user\n2,Can,ann\n1.5,Can,bo\n3,Björk,ann\n",
    ],
)
def test_files_as_people_save_them_give_the_clean_result(write, text):
    assert triples(read(write(text), **NAMES)) == EXPECTED


@pytest.mark.parametrize(
    ("contents", "cause", "remedy"),
    [
        (CLEAN.replace(",", "~"), "separator=", {"separator": "~"}),
        (
            CLEAN.replace(",", ";").replace(".", ","),
            r'"1,5" in column "plays", data row 2.*decimal=","',
            {"decimal": ","},
        ),
        (CLEAN.encode("cp1252"), 'line 2 is not UTF-8.*encoding="cp1252"', {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), 'not UTF-8.*encoding="utf-16"', {"encoding": "utf-16"}),
        (CLEAN.replace("\n", "\r\n").encode("utf-16"), 'encoding="utf-16"', {"encoding": "utf-16"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(write, contents, cause, remedy):
    with refused(cause):
        read(write(contents), **NAMES)
    assert triples(read(write(contents), **NAMES, **remedy)) == EXPECTED


@pytest.mark.parametrize(
    "name",
    [
        "a.csv.gz",
        "A.CSV.GZ",
        "a.parquet.gz",
        "a.tsv",
        "a.parquet",
        "a.jsonl",
        "a.jsonl.gz",
        "A.CSV",
        "p[1].csv",
        "u=9/a'b.csv",
    ],
)
def test_each_format_and_odd_file_name(write, name):
    frame = pd.DataFrame([(*pair, plays) for pair, plays in EXPECTED.items()], columns=["u", 'a"; DROP', "v"])
    write("u,i,v\nwrong,file,1\n", "p1.csv")
    if "parquet" in name:
        contents = frame.to_parquet()
    else:
        contents = (
            frame.to_json(orient="records", lines=True) if "json" in name else frame.to_csv(index=False)
        ).encode()
    path = write(gzip.compress(contents) if name.lower().endswith(".gz") else contents, name)
    assert triples(read(path, user="u", item='a"; DROP', value="v")) == EXPECTED


def test_a_glob_matches_columns_by_name(write, tmp_path):
    write("user,item\n1,10\n", "day1.csv")
    write("item,user\n20,2\n", "day2.csv")
    write("user,item\n", "day3.csv")
    assert triples(read(tmp_path / "day*.csv")) == {(1, 10): 1, (2, 20): 1}
    write("3,30\n4,40\n", "day0.csv")
    with refused("day1.csv seems to have a header, and .*day0.csv none"):
        read(tmp_path / "day*.csv")


def test_the_first_two_columns_are_the_default_and_a_note_says_so(write, caplog):
    with caplog.at_level(logging.INFO, "kithrec"):
        assert triples(read(write(CLEAN))) == dict.fromkeys(EXPECTED, 1)
    assert 'user from "user", item from "artist"; did not use plays' in caplog.text
    assert triples(read(write("1,2,5\n3,4,6\n"), value=2)) == {(1, 2): 5, (3, 4): 6}


def test_a_header_that_says_each_role_is_not_doubtful(write):
    data = read(write("Customer ID,sku\na,x\nb,y\n"), friends=write("user,friend\na,b\n", "friends.csv"))
    assert (data.shape, data.friends.nnz) == ((2, 2), 2)
    with pytest.warns(kr.KithrecWarning, match="was taken as a header"):
        read(write("user1,item1\nuser2,item2\n"))


@pytest.mark.parametrize("line_end", ["\n", ",\n"])
def test_a_doubtful_header_is_shown(write, line_end):
    path = write(f"ann,Can{line_end}bo,Neu{line_end}")
    with pytest.warns(kr.KithrecWarning, match=r"\(ann, Can.*\) was taken as a header.*header=False"):
        assert read(path).nnz == 1
    assert read(path, header=False).nnz == 2


def test_an_index_column_or_title_is_not_taken_for_users(write):
    assert triples(read(write(",user,item\n0,5,6\n1,7,8\n"))) == {(5, 6): 1, (7, 8): 1}
    with refused("leaves a column unnamed.*user= and item="):
        read(write(",who,what\n0,5,6\n1,7,8\n"))
    with refused("leaves a column unnamed.*skip_rows=1"):
        read(write("Export,,\nwho,what,plays\nann,Can,2\n"))


@pytest.mark.parametrize("title", ["Plays by week\n", "Plays by week,,\n"])
def test_skipped_rows_are_reported(write, title):
    with pytest.warns(kr.KithrecWarning, match="begins with 1 row unlike the rest.*skip_rows=1"):
        assert triples(read(write(title + CLEAN), **NAMES)) == EXPECTED
    with refused("begins with 50 rows unlike the rest"):
        read(write("1,2\n" * 50 + "1,2,3\n" * 500))


@pytest.mark.parametrize("odd_row", ["7", "7,8,9", '7,"8'])
@pytest.mark.parametrize("place", [0, 3, 40_000])
def test_an_uneven_row_is_never_dropped_in_silence(write, odd_row, place):
    rows = ["1,2"] * 40_010
    rows[place] = odd_row
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises((kr.KithrecError, kr.KithrecWarning), match=r"plays\.csv"),
    ):
        read(write("user,item\n" + "\n".join(rows)))


ODD_IDS = ["007", "7", "NA", "null", "NaN", "1e5", "100000", "1.10", "1.1", "-0", "+7", "#1", "'a", "a", "A", "true"]
ODD_IDS += ["9223372036854775807", "9223372036854775808", "2024-01-01"]


def test_odd_ids_stay_themselves_even_a_million_rows_down(write):
    data = read(write("user,item\n" + "7,7\n" * 1_000_000 + "".join(f"{odd},{odd}\n" for odd in ODD_IDS)))
    assert data.user_ids.tolist() == data.item_ids.tolist() == sorted(ODD_IDS)


def test_ids_are_integers_only_where_all_are(write):
    data = read(write("user,item\n9223372036854775807,10\n-9223372036854775808,9\n 7 ,010\n"))
    assert data.user_ids.dtype == np.int64
    assert data.user_ids.tolist() == [-(2**63), 7, 2**63 - 1]
    assert data.item_ids.tolist() == ["010", "10", "9"]
    assert read(write("user,item\n10,1\n9,1\n"), ids="text").user_ids.tolist() == ["10", "9"]
    assert read(write('{"u":"007","i":1}\n{"u":7,"i":1}\n', "a.jsonl")).user_ids.tolist() == ["007", "7"]


def test_bare_quotation_marks(write):
    path = write('user\titem\n1\t"Weird" Al\n2\t12" single\n')
    assert read(path, quote="").item_ids.tolist() == ['"Weird" Al', '12" single']


def test_the_friends_file_shares_ids_and_has_options_of_its_own(write):
    plays = write("user,item\n7,1\n8,1\n")
    friends = write("7~x\n8~7\n", "friends.txt")
    with refused("friends.txt does not split.*friend_separator="):
        read(plays, friends=friends)
    data = read(plays, friends=friends, friend_separator="~", friend_header=False, directed=True)
    assert links(data) == {("7", "x"), ("8", "7")}


@pytest.mark.parametrize(
    ("early", "late", "options"),
    [
        ("9", "10", {}),
        ("9.5", "10.25", {}),
        ("1700000000000000001", "1700000000000000002", {}),
        ("2024-03-01", "2024-03-01 00:00:01", {}),
        ("2024-03-01T12:00:00+05:00", "2024-03-01T08:00:00Z", {}),
        ("02/01/2024", "01/02/2024", {"date_format": "%d/%m/%Y"}),
        ("02012024", "01022024", {"date_format": "%d%m%Y"}),
    ],
)
def test_times_order_the_events(write, early, late, options):
    data = read(write(f"user,item,when\n1,1,{late}\n1,2,{early}\n"), time="when", **options)
    assert data.to_frame()["item"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n\n", {}, "is empty"),
        ("user,item\n", {"header": True}, "is empty"),
        (CLEAN, {"item": "band"}, 'no column "band". Its columns are user, artist, plays. Name one with item='),
        (CLEAN, {"user": "user", "item": 0}, "both column"),
        (CLEAN + ",Neu,1\n", NAMES, 'no user ID in column "user", data row 4'),
        (CLEAN + "cy, ,1\n", NAMES, "no item ID"),
        (CLEAN + "cy,Neu,\n", NAMES, 'nothing in column "plays", data row 4'),
        (CLEAN + "cy,Neu,NaN\n", NAMES, "nan in column.*finite"),
        (CLEAN + "cy,Neu,-inf\n", NAMES, "-inf in column"),
        (CLEAN + "cy,Neu,1e39\n", NAMES, "below 3e"),
        (CLEAN + "cy,Neu,many\n", NAMES, '"many" in column "plays", data row 4'),
        (CLEAN, {"value": "artist", "item": "plays"}, "types of event.*value_map="),
        (CLEAN, NAMES | {"decimal": ","}, '"1.5" in column'),
        (CLEAN, {"encoding": "klingon"}, "not an encoding"),
        (CLEAN, {"encoding": "ascii"}, "is not in ascii"),
        ("user,item,when\n1,1,01/02/24\n", {"time": "when"}, '"01/02/24".*date_format='),
        ("user,item,when\n1,1,5\n1,2,soon\n", {"time": "when"}, '"soon".*data row 2'),
    ],
)
def test_bad_contents_get_one_clear_line(write, contents, options, message):
    with refused(message):
        read(write(contents), **options)


def test_files_that_are_not_tables(write, tmp_path):
    with refused("nowhere.csv does not exist", FileNotFoundError):
        read(tmp_path / "nowhere.csv")
    with refused("is a folder with no data", OSError):
        read(tmp_path)
    with refused("Unpack it or save it as CSV"):
        read(write(b"PK", "plays.zip"))
    with refused("Cannot read .*plays.xlsx as excel"):
        read(write(b"PK", "plays.xlsx"))
    with refused("Cannot read .*plays.parquet"):
        read(write(CLEAN, "plays.parquet"))
    with refused("lists or records where the item should be"):
        read(write('{"user": 1, "items": [1, 2]}\n', "plays.jsonl"))


@pytest.mark.parametrize(("name", "row"), [("plays.csv.gz", "{},{}\n"), ("plays.jsonl.gz", '{{"u":{},"i":{}}}\n')])
def test_a_cut_or_damaged_gzip_file_is_refused(write, name, row):
    text = "".join(row.format(n, n * 7919 % 1009) for n in range(20_000)).encode()
    packed = gzip.compress(text)
    stored = gzip.compress(text, compresslevel=0)
    assert read(write(stored, name)).nnz == 20_000
    for spoiled in (packed[: len(packed) // 2], packed[:-4], stored.replace(b"19999", b"19998")):
        with refused(f"Cannot read .*{name}.*Check that it is whole"):
            read(write(spoiled, name))


def test_duckdb_2_is_not_imported_on_a_cpu_that_it_would_crash(write, monkeypatch):
    monkeypatch.setattr(duckdb_connection, "supports_avx2", lambda: False)
    monkeypatch.setattr(duckdb_connection, "version", lambda _: "2.0.1")
    monkeypatch.setattr(duckdb_connection.platform, "machine", lambda: "x86_64")
    with refused("pip install 'duckdb<2'", ImportError):
        read(write(CLEAN))
