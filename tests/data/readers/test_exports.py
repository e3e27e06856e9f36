"""Tables as databases, spreadsheets and other programs export them."""

import gzip
import json
import os
import sys

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from tests.support import links, refused, triples

read = kr.Interactions.read

PAIRS = [(21, 5), (21, 6), (34, 5), (34, 8), (55, 9), (55, 6)]
EXPECTED = dict.fromkeys(PAIRS, 1)
FRAME = pd.DataFrame(PAIRS, columns=["user", "item"])
POSIX = pytest.mark.skipif(sys.platform != "linux", reason="needs links, and file names that are any bytes")


def rows(pattern):
    return "".join(pattern.format(user=user, item=item, n=n) + "\n" for n, (user, item) in enumerate(PAIRS))


@pytest.mark.parametrize(
    "text",
    [
        rows("{user}::{item}::5::96400000{n}"),
        rows("{user} {item} 4.5"),
        rows("  {user}    {item}"),
        "user,item\n" + rows("{user}.0,{item}.0"),
        rows("{user:.18e} {item:.18e}"),
        "row,customer_id,sku\n" + rows("{n},{user},{item}"),
        "Time,Product ID,User ID\n" + rows("2025-01-0{n} 08:00,{item},{user}"),
        "key,value\n" + rows("{user},{item}"),
        '"user";"note";"item"\n' + rows('"{user}";"a \\"quoted\\"; word";"{item}"'),
        "user,note,item\n" + rows('{user},"two\nlines, ""quoted""",{item}'),
    ],
)
def test_layouts_of_this_field(write, text):
    assert triples(read(write(text))) == EXPECTED


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_joined_end_to_end_lose_only_their_headers(write, notes, mark):
    first, second = (mark + part.to_csv(index=False) for part in (FRAME[:2], FRAME[2:]))
    assert triples(read(write(first + second), header=True)) == EXPECTED
    assert "Left out 1 row" in notes.text
    with refused("its header again, in another order"):
        read(write(first + FRAME[["item", "user"]].to_csv(index=False)), header=True)


def test_a_stray_quotation_mark_that_swallows_rows_is_reported(write):
    path = write('user,item,size\n21,5,"large\n21,6,small\n34,5,7"\n34,8,small\n55,9,small\n55,6,small\n')
    with pytest.warns(kr.KithrecWarning, match='taken 2 rows into one field.*quote=""'):
        read(path)
    assert triples(read(path, quote="")) == EXPECTED


@pytest.mark.parametrize("null", ["", "\\N"])
def test_rows_with_no_user_are_refused_or_counted(write, notes, null):
    path = write(FRAME.to_csv(index=False) + f"{null},5\n{null},6\n21,{null}\n")
    with refused("no user ID.*data row 7 .and in 1 other row.*skip_missing=True"):
        read(path, header=True)
    assert triples(read(path, header=True, skip_missing=True)) == EXPECTED
    assert "Left out 3 rows with no user or no item" in notes.text


def test_a_word_for_null_among_numbers_is_reported(write):
    path = write(FRAME.to_csv(index=False) + "NULL,5\nNULL,6\n")
    with pytest.warns(kr.KithrecWarning, match='the user "NULL".*skip_missing=True'):
        read(path)
    assert triples(read(path, skip_missing=True)) == EXPECTED
    assert "NULL" in read(path, ids="text", skip_missing=True).user_ids


def test_a_stray_text_among_integer_ids_is_noted(write, notes):
    read(write(FRAME.to_csv(index=False)), friends=write("user,friend\n21,34\n#REF!,55\n", "b.csv"), header=True)
    assert 'The user IDs are all taken as text, because of "#REF!" among integers' in notes.text


def test_ids_that_a_spreadsheet_rounded_are_reported(write):
    with pytest.warns(kr.KithrecWarning, match="9.78014E.12.*rounded"):
        read(write("user,item\n1,9.78014E+12\n2,9.78031E+12\n"))


def test_a_message_gives_the_same_example_on_every_run(write):
    path = write("user,item\n" + "".join(f"{j},9.{78999 - j}E+12\n" for j in range(900)))
    with pytest.warns(kr.KithrecWarning, match="9.78100E.12.*rounded"):
        read(path)


def test_whole_numbers_written_as_floats_are_the_same_ids_everywhere(write):
    log = write("user,item\n" + rows("{user}.0,{item}"))
    data = read(log, friends=write("user,friend\n21,34\n", "friends.csv"))
    assert links(data) == {(21, 34), (34, 21)}
    model = kr.Popularity().fit(data)
    assert model.recommend("21.0")["item"].tolist() == model.recommend(21)["item"].tolist() == [8, 9]
    assert read(log, ids="text").user_ids[0] == "21.0"
    assert read(write("user,item\n1.0,1\n1.5,1\n")).user_ids.tolist() == ["1.0", "1.5"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,a,b,c,d\nann,0,5,3,0\nbo,4,0,0,1\ncy,0,0,2,2\ndi,1,0,0,5\n", "wide table.*melt"),
        ("name,a,b,c\nann,,x,\nbo,x,,\ncy,,x,x\n", "wide table"),
        ("milk,eggs,,\neggs,ham,milk,\nham,milk,eggs,salt\nsalt,ham,,\n", "basket"),
        ("milk,eggs\neggs,ham,milk\nham,milk,eggs,salt\nsalt\n", "basket"),
    ],
)
@pytest.mark.filterwarnings("ignore:The first row")
def test_another_shape_of_table_is_named(write, text, cause):
    with pytest.raises((kr.KithrecError, kr.KithrecWarning), match=cause):
        read(write(text))


def test_lists_in_a_cell_are_reported(write):
    with pytest.warns(kr.KithrecWarning, match="each was taken as one item"):
        read(write("user,item\n1,a|b|c\n2,b|c\n3,a|c\n4,a|b\n"))


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "zstd.parquet", "json"])
def test_a_folder_of_parts(write, tmp_path, suffix):
    for number, part in enumerate((FRAME[:1], FRAME[1:])):
        text = part.to_json(orient="records", lines=True) if suffix == "json" else part.to_csv(index=False)
        contents = part.to_parquet() if "parquet" in suffix else text.encode()
        write(gzip.compress(contents) if "gz" in suffix else contents, f"log/user=7/part-{number}.{suffix}")
    for marker in ("_SUCCESS", ".part-0.crc", "_temporary/0/part-9.csv"):
        write("1,1\n", f"log/{marker}")
    assert triples(read(tmp_path / "log")) == EXPECTED
    write("Read me.", "log/README.md")
    with refused("several kinds of file", OSError):
        read(tmp_path / "log")


def test_a_versioned_table_is_not_read_with_its_deleted_rows(write, tmp_path):
    write(FRAME.to_parquet(), "log/part-0.parquet")
    write("{}", "log/_delta_log/0.json")
    with refused("include deleted rows"):
        read(tmp_path / "log")


@POSIX
def test_a_loop_of_links_gives_each_file_once(write, tmp_path):
    write(FRAME.to_csv(index=False), "log/inner/part.csv")
    (tmp_path / "log/inner/back").symlink_to(tmp_path / "log")
    assert triples(read(tmp_path / "log")) == triples(read(tmp_path / "log/**/*.csv")) == EXPECTED
    (tmp_path / "self.csv").symlink_to(tmp_path / "self.csv")
    with refused("Cannot read .*self.csv", OSError):
        read(tmp_path / "self.csv")


@POSIX
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_name_that_is_not_utf8(write, tmp_path, suffix):
    folder = os.fsdecode(b"caf\xe9")
    data = read(write(FRAME.to_csv(index=False) if suffix == "csv" else FRAME.to_parquet(), f"{folder}/log.{suffix}"))
    kr.Popularity().fit(data).save(tmp_path / folder / "model.kith")
    kr.load(tmp_path / folder / "model.kith").write_recommendations(lists := tmp_path / folder / f"lists.{suffix}")
    assert (triples(data), read(lists).nnz) == (EXPECTED, 6)


@pytest.mark.parametrize(
    ("kind", "contents"),
    [
        ("parquet", FRAME.to_parquet()),
        ("json", FRAME.to_json(orient="records", lines=True)),
        ("json", "\ufeff" + FRAME.to_json(orient="records", indent=1)),
    ],
    ids=["parquet", "lines", "array"],
)
def test_a_format_that_the_name_does_not_tell(write, kind, contents):
    with refused("format="):
        read(write(contents, "export"))
    assert triples(read(write(contents, "export"), format=kind)) == EXPECTED


@pytest.mark.parametrize("names", [("user", "item"), ("key", "value")])
@pytest.mark.parametrize("other_keys", [0, 300])
def test_json_with_any_keys(write, names, other_keys):
    others = [{f"k{n}_{j}": 1 for j in range(other_keys)} for n in range(len(PAIRS))]
    lines = [json.dumps(dict(zip(names, pair, strict=True)) | more) for pair, more in zip(PAIRS, others, strict=True)]
    assert triples(read(write("\n".join(lines), "log.jsonl"), user=names[0], item=names[1])) == EXPECTED


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        import openpyxl

        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, cells in sheets.items():
            sheet = book.create_sheet(name)
            for row in cells:
                sheet.append(row)
        book.save(tmp_path / "shop.xlsx")
        return tmp_path / "shop.xlsx"

    return workbook


def test_a_workbook_keeps_its_ids_and_dates(workbook):
    moment = pd.Timestamp("2025-02-03 04:05:06")
    path = workbook(Orders=[["user", "item", "at"], [21, "007", moment], [], [34.0, 'a "b", c', moment]])
    data = read(path, time="at")
    assert triples(data) == {(21, "007"): 1, (34, 'a "b", c'): 1}
    assert data.to_frame()["time"].tolist() == [moment] * 2


def test_a_sheet_is_chosen_by_name_or_place(workbook, write):
    path = workbook(Old=[["user", "item"], [1, 1]], Orders=[["user", "item"], *PAIRS])
    with pytest.warns(kr.KithrecWarning, match="only the first was read.*sheet="):
        assert read(path).nnz == 1
    assert triples(read(path, sheet="orders")) == triples(read(path, sheet=1)) == EXPECTED
    with refused('no sheet "New". Its sheets are Old, Orders'):
        read(path, sheet="New")
    with refused("has no sheets"):
        read(write(FRAME.to_csv(index=False)), sheet="Orders")


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_binary_keys_that_differ_in_one_byte_stay_apart(kind):
    keys = [kind(b"\xfe\x01" + bytes([last])) for last in range(256)]
    model = kr.Popularity().fit(kr.Interactions.from_frame({"user": keys, "item": np.arange(256)}))
    assert set(range(256)) - set(model.recommend(keys[32], n=256)["item"]) == {32}


def test_arrows_uuids_are_spelled_as_uuids():
    import pyarrow as pa

    keys = pa.array([bytes(15) + b" ", bytes(15) + b"\n"], pa.uuid())
    frame = pa.table({"user": keys, "item": [1, 2]})
    for given in (frame, frame.to_pandas(types_mapper=pd.ArrowDtype)):
        assert [user[-15:] for user in kr.Interactions.from_frame(given).user_ids] == [
            "00-00000000000a",
            "00-000000000020",
        ]


@pytest.mark.parametrize("top", [[], ["Sales in March"]])
@pytest.mark.parametrize("margin", [[], [None, None]])
def test_a_sheets_rows_count_as_on_screen_and_its_margin_is_no_column(workbook, top, margin):
    path = workbook(Sales=[top, [], *([*margin, *row] for row in [("Account", "Part"), *PAIRS])])
    assert triples(read(path, skip_rows=2, header=True)) == EXPECTED
    if margin or not top:
        assert triples(read(path, header=True)) == EXPECTED
