"""Where the files of the public data sets are: under KITHREC_DATA, or in a cache of downloads."""

import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from kithrec._util.messages import listed, printable
from kithrec._util.outputs import replacing
from kithrec._util.paths import as_path, shown
from kithrec.errors import FileError, InputError, MissingFileError

_GROUPLENS = "https://files.grouplens.org/datasets/"
_LIGHTGCN = "https://raw.githubusercontent.com/kuandeng/LightGCN/master/Data/"


@dataclass(frozen=True)
class Source:
    folder: str
    files: tuple[str, ...]
    counts: tuple[int, ...]  # What a whole copy holds, as its loader counts it.
    downloads: dict[str, str | None] = field(default_factory=dict)  # Each address, and its checksum where one is known.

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
                    for member in self.files:
                        with replacing(cache / member) as scratch:
                            scratch.write_bytes(archive.read(paths[member]))
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            if (response := getattr(error, "response", None)) is not None:
                response.close()
            if isinstance(error, KeyError | zipfile.BadZipFile):  # Of any other failure, pooch keeps nothing.
                (cache / name).unlink(missing_ok=True)
            cause = printable(str(error)[:200]).rstrip(".")
            raise FileError(f"Cannot download {address}: {cause}. Try again later. {self._by_hand()}") from None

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
