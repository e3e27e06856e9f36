import os

import pandas as pd
import pytest

import kithrec as kr
from tests.support import refused, run_python


@pytest.fixture
def times_of(write):
    def times_of(*texts, **options):
        path = write("user,item,at\n" + "".join(f'1,{item},"{text}"\n' for item, text in enumerate(texts)))
        return kr.Interactions.read(path, time="at", **options).to_frame().sort_values("item")["time"].tolist()

    return times_of


@pytest.mark.parametrize(
    "written",
    [
        {"2025-06-01 09:00:00 UTC": "2025-06-01 09:00", "2025-06-01 09:00:00.5 UTC": "2025-06-01 09:00:00.5"},
        {"2025-06-01 09:00:00+02": "2025-06-01 07:00", "2025-06-01 09:00:00": "2025-06-01 09:00"},
        {"3/4/2025 7:15": "2025-03-04 07:15", "3/14/2025 17:15": "2025-03-14 17:15"},
        {"3/4/2025 7:15": "2025-04-03 07:15", "14/3/2025 17:15": "2025-03-14 17:15"},
        {"03.04.2025": "2025-04-03", "31.12.2024": "2024-12-31"},
        {"3/4/2025 12:15 AM": "2025-03-04 00:15", "3/14/2025 5:15 PM": "2025-03-14 17:15"},
        {"May 3, 2025": "2025-05-03", "June 4, 2025": "2025-06-04"},
        {"2025-06-01": "2025-06-01", "9999-12-31": "9999-12-31", "0001-01-01": "0001-01-01"},
        {f"2025-06-01 09:00:00.00000000{n}": f"2025-06-01 09:00:00.00000000{n}" for n in (2, 1)},
    ],
    ids=lambda written: list(written)[1],
)
def test_dates_as_programs_write_them(times_of, written):
    assert times_of(*written) == list(map(pd.Timestamp, written.values()))


@pytest.mark.parametrize(
    "texts", [("3/4/2025", "5/6/2025"), ("13/4/2025", "4/13/2025"), ("25/04/03", "24/12/01"), ("2025-06-01", "today")]
)
def test_dates_that_do_not_settle_their_meaning_are_refused(times_of, texts):
    with refused("data row.*date_format="):
        times_of(*texts)


def test_nanoseconds_in_parquet_keep_their_order(write):
    times = pd.to_datetime([1_700_000_000_000_000_002, 1_700_000_000_000_000_001])
    path = write(pd.DataFrame({"user": 1, "item": [1, 2], "at": times}).to_parquet(), "log.parquet")
    assert kr.Interactions.read(path, time="at").to_frame()["item"].tolist() == [2, 1]


def test_the_machines_time_zone_changes_nothing(write):
    frame = pd.DataFrame({"user": [1], "item": [1], "zoned": pd.to_datetime(["2025-06-01 09:00+02:00"])})
    frame["plain"] = pd.to_datetime(["2025-06-01 07:00"])
    text = frame.astype(str)
    paths = (
        write(frame.to_parquet(), "a.parquet"),
        write(text.to_csv()),
        write(text.to_json(orient="records"), "a.json"),
    )
    code = """
        import sys, kithrec as kr
        found = (kr.Interactions.read(path, time=name) for path in sys.argv[1:] for name in ("zoned", "plain"))
        print(*{str(data.to_frame()["time"][0]) for data in found})
    """
    assert run_python(code, *paths, env=os.environ | {"TZ": "Asia/Kolkata"}) == "2025-06-01 07:00:00"
