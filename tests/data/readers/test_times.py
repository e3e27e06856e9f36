import datetime
import os

import pandas as pd
import polars as pl
import pyarrow as pa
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
        {"3 May 2025 12:05 pm": "2025-05-03 12:05", "June 4, 2025 at 1:05:09 am": "2025-06-04 01:05:09"},
        {"Tue, 03 Jun 2025 10:00:00 GMT": "2025-06-03 10:00", "04/Jun/2025:01:00:00 +0200": "2025-06-03 23:00"},
        {"2025/06/01 11:30 PM -05:00": "2025-06-02 04:30", "2025-06-01T09:00:00Z": "2025-06-01 09:00"},
        {"1701011200": "2023-11-26 15:06:40", "2025-06-01": "2025-06-01", "1748736000500": "2025-06-01 00:00:00.5"},
        {"2025-06-01 09:00": "2025-06-01 09:00", "1748736000000000": "2025-06-01"},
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


@pytest.mark.parametrize(
    "text", ["2025-06-01 09:00 PST", "March 2025", "3 May", "2025-02-30", "May 3, 2025 25:00", "7"]
)
def test_a_text_that_is_no_whole_date_is_refused(times_of, text):
    with refused("data row 2"):
        times_of("2025-06-01", text)


@pytest.mark.parametrize(
    ("date_format", "cause"),
    [
        ("%d/%M/%Y", "the month is %m"),
        ("%Y-%M-%d %H:%M", "the month is %m"),
        ("%d/%M/%Y %H:%m", "the minute is %M"),
        ("%d/%m/%Y %H:%m", "the minute is %M"),
        ("%d/%m/%Y %I:%M", "needs %p"),
        ("%d/%m/%Y %H:%M %p", "needs the hour as %I"),
        ("%d/%H/%Y", "no month"),
        ("dd/MM/yyyy", "Java"),
        ("mixed", "codes of strptime"),
        ("%s", "Unix times need none"),
    ],
)
def test_a_format_that_cannot_be_meant_is_refused(times_of, date_format, cause):
    with refused(cause):
        times_of("02/04/2024", date_format=date_format)


@pytest.mark.parametrize("date_format", ["%I:%M %p %d/%m/%Y", "%Y%m%d%H%M", "%Y-%j %Hh%M", "%d %B %y, %H.%M.%S"])
def test_an_unusual_format_is_followed(times_of, date_format):
    moment = pd.Timestamp("2024-04-02 17:05")
    assert times_of(moment.strftime(date_format), date_format=date_format) == [moment]


@pytest.mark.parametrize(
    "texts",
    [
        ["1.71E+12"],
        ["1,70925E+12", "1,70926E+12"],
        ["1709251200", "1709251201", "1.70925E+12"],
        ["1.70925e+09", "1.70926e+09"] * 2,
        ["1710000000000", "1720000000000"] * 2,
    ],
    ids=lambda texts: texts[-1],
)
def test_times_that_a_spreadsheet_rounded_are_refused(times_of, texts):
    with refused('column "at".*spreadsheet rounded'):
        times_of(*texts)


@pytest.mark.parametrize(
    "texts",
    [["1.7e+09", "1700000001"], ["1.7E+15", "1.700000000000001E+15"], ["1700000000", "1700010000"] * 2, ["1E+03"]],
)
def test_a_time_that_is_round_by_chance_is_kept(times_of, texts):
    assert times_of(*texts) == list(map(float, texts))


DAYS = [datetime.date(2024, 3, 1), datetime.date(2024, 3, 5)]


@pytest.mark.parametrize(
    "days",
    [
        pd.Series(DAYS, dtype="date32[pyarrow]"),
        pd.Series(DAYS, dtype="date64[pyarrow]"),
        pd.Series(pd.to_datetime(DAYS, utc=True)).astype("timestamp[s, Asia/Tokyo][pyarrow]"),
        pd.Series(DAYS),
        pl.Series(DAYS),
        pa.chunked_array([DAYS]),
    ],
    ids=["date32", "date64", "zoned", "objects", "polars", "arrow"],
)
def test_a_column_of_typed_days_is_a_time_and_meets_conditions(days):
    table = {"user": [1, 1], "item": [1, 2], "day": days}
    data = kr.Interactions.from_frame(table, time="day", where=[("day", ">", "2024-03-01")])
    assert data.to_frame()["time"].tolist() == [pd.Timestamp(DAYS[1])]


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
