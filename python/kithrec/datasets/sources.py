"""Where the files of the public data sets are: under KITHREC_DATA, or in a cache of downloads."""

import os
import pickle
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from kithrec._util.messages import listed, printable
from kithrec._util.outputs import replacing
from kithrec._util.paths import as_path, shown
from kithrec._util.table_files import write_table
from kithrec.datasets import conversions
from kithrec.errors import FileError, InputError, MissingFileError

_GROUPLENS = "https://files.grouplens.org/datasets/"
_LIGHTGCN = "https://raw.githubusercontent.com/kuandeng/LightGCN/master/Data/"
_GCE_GNN = "https://raw.githubusercontent.com/CCIIPLab/GCE-GNN/32e2eb918d41d8d60a5fc1271a8c458125e036f6/datasets/"
_NEXT_BASKET = (
    "https://raw.githubusercontent.com/liming-7/A-Next-Basket-Recommendation-Reality-Check/"
    "84f8926ef96499c127907e200055a8e7d99bdec1/jsondata/"
)


@dataclass(frozen=True)
class Source:
    folder: str
    files: tuple[str, ...]
    counts: tuple[int, ...]  # What a whole copy holds, as its loader counts it.
    downloads: dict[str, str | None] = field(default_factory=dict)  # Each address, and its checksum where one is known.
    members: tuple[str, ...] = ()  # What to take from a zip, if not `files`.
    convert: Callable[[Path], list[pd.DataFrame]] | None = None  # From the folder of downloads to `files`.

    def locate(self) -> list[Path]:
        if root := os.environ.get("KITHREC_DATA"):
            local = [as_path(root) / self.folder / name for name in self.files]
            if all(path.is_file() for path in local):
                return local
        if not self.downloads:
            raise MissingFileError(
                f"There is no copy of {self.folder}, and no address to get it from. {self._by_hand()}"
            )
        import pooch

        cache = Path(pooch.os_cache("kithrec")) / self.folder
        if not all((cache / name).is_file() for name in self.files):
            for address, checksum in self.downloads.items():
                self._download(address, checksum, cache)
            if self.convert is not None:
                self._write_tables(self.convert, cache)
        return [cache / name for name in self.files]

    def check(self, path: Path, *counts: int) -> None:
        if counts != self.counts:
            raise InputError(
                f"The copy of {self.folder} in {shown(path.parent)} is not the published one: its counts are "
                f"{listed(counts)}, not {listed(self.counts)}. Delete it and get it again."
            )

    def _download(self, address: str, checksum: str | None, cache: Path) -> None:
        import pooch

        name = address.rpartition("/")[2]
        try:
            file = pooch.retrieve(address, checksum, fname=name, path=cache)
            if name.endswith(".zip"):
                with zipfile.ZipFile(file) as archive:
                    paths = {path.rpartition("/")[2]: path for path in archive.namelist()}  # Some have a folder.
                    for member in self.members or self.files:
                        with replacing(cache / member) as scratch:
                            scratch.write_bytes(archive.read(paths[member]))
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            if (response := getattr(error, "response", None)) is not None:
                response.close()
            if isinstance(error, KeyError | zipfile.BadZipFile):  # Of any other failure, pooch keeps nothing.
                (cache / name).unlink(missing_ok=True)
            cause = printable(str(error)[:200]).rstrip(".")
            raise FileError(f"Cannot download {address}: {cause}. Try again later. {self._by_hand()}") from None

    def _write_tables(self, convert: Callable[[Path], list[pd.DataFrame]], cache: Path) -> None:
        try:
            tables = convert(cache)
        except (ValueError, TypeError, LookupError, EOFError, OverflowError, pickle.UnpicklingError) as error:
            for address in self.downloads:
                (cache / address.rpartition("/")[2]).unlink(missing_ok=True)
            cause = printable(str(error)[:200]).rstrip(".")
            raise FileError(
                f"The download of {self.folder} is not in the published form: {cause}. {self._by_hand()}"
            ) from None
        for name, table in zip(self.files, tables, strict=True):
            write_table([table], cache / name, raw=True)

    def _by_hand(self) -> str:
        return (
            f"To use your own copy, set KITHREC_DATA to a folder that holds {self.folder}/ with {listed(self.files)}."
        )


SOURCES = {
    "lastfm": Source(
        "hetrec2011-lastfm-2k",
        ("user_artists.dat", "user_friends.dat"),
        (1892, 17_632, 92_834, 25_434),
        {_GROUPLENS + "hetrec2011/hetrec2011-lastfm-2k.zip": "md5:296d61afe4e8632b173fc2dd3be20ce2"},
    ),
    "delicious": Source(
        "hetrec2011-delicious-2k",
        ("user_taggedbookmarks.dat", "user_contacts.dat"),
        (1867, 69_223, 104_799, 15_328),
        {_GROUPLENS + "hetrec2011/hetrec2011-delicious-2k.zip": None},
    ),
    "gowalla": Source(
        "gowalla",
        ("train.txt", "test.txt"),
        (29_858, 40_981, 810_128, 217_242),
        {_LIGHTGCN + "gowalla/train.txt": None, _LIGHTGCN + "gowalla/test.txt": None},
    ),
    "yelp2018": Source(
        "yelp2018",
        ("train.txt", "test.txt"),
        (31_668, 38_048, 1_237_259, 324_147),
        {_LIGHTGCN + "yelp2018/train.txt": None, _LIGHTGCN + "yelp2018/test.txt": None},
    ),
    "citeulike": Source(
        "citeulike-t",
        ("users.dat",),
        (7947, 25_584, 134_860),
        {"https://raw.githubusercontent.com/js05212/citeulike-t/master/users.dat": None},
    ),
    "movielens": Source(
        "ml-latest-small", ("ratings.csv",), (610, 9724, 100_836), {_GROUPLENS + "movielens/ml-latest-small.zip": None}
    ),
    "movielens_1m": Source(
        "ml-1m",
        ("events.parquet",),
        (6040, 3416, 999_611),
        {_GROUPLENS + "movielens/ml-1m.zip": None},
        ("ratings.dat",),
        conversions.movielens_1m_tables,
    ),
    "diginetica": Source(
        "diginetica",
        ("train.parquet", "test.parquet"),
        (186_670, 43_097, 906_140, 15_963, 76_821),
        {_GCE_GNN + "diginetica/all_train_seq.txt": None, _GCE_GNN + "diginetica/test.txt": None},
        convert=conversions.diginetica_tables,
    ),
    "tafeng": Source(
        "tafeng",
        ("baskets.parquet",),
        (13_858, 11_997, 504_437),
        {_NEXT_BASKET + "tafeng_history.json": None, _NEXT_BASKET + "tafeng_future.json": None},
        convert=conversions.tafeng_tables,
    ),
    "taobao": Source("taobao", ("events.parquet", "test.parquet"), (15_449, 1_130_712, 15_449)),
    "tmall": Source("tmall", ("events.parquet",), (31_882, 357_412)),
    "retailrocket": Source("retailrocket", ("events.parquet",), (2174, 97_381)),
    "online_retail": Source("online-retail", ("online-retail.csv.gz",), (4339, 3665, 266_802)),
    "complete_journey": Source("complete-journey", ("transactions.parquet",), (2469, 68_509, 867_688)),
    "amazon_beauty": Source("amazon-beauty", ("events.csv",), (22_363, 12_101, 198_502)),
    "filmtrust": Source("filmtrust", ("ratings.txt", "trust.txt"), (1642, 2071, 35_494, 1853)),
    "yelp": Source("yelp-hin", ("user_business.dat", "user_user.dat"), (16_239, 14_284, 198_397, 158_590)),
    "newsgroups": Source(
        "20news-bydate",
        ("20news-bydate.tar.gz",),
        (11_314, 7532),
        {
            "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz": (
                "sha256:8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610"
            )
        },
    ),
}
