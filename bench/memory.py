"""The peak memory of a fit above that in use before it, beside implicit's and irspack's, each in a new process."""

import kithrec as kr

from .equal_loss import Plan, fit
from .libraries import FITS, Problem, likes_of
from .measuring import in_new_process, measured, show, split

EPOCHS = 2  # The peak has come by then.


def peak(library: str, problem: Problem) -> float:
    tiny = likes_of(kr.datasets.synthetic(users=50, items=50, events=500, random_state=0).matrix)
    fit(library, Problem(tiny, 8, 1, 1, 2), Plan(0, 1, {}))  # Imports do not count.
    return measured(lambda: fit(library, problem, Plan(0, EPOCHS, {})))[2]


def main() -> None:
    gowalla = split("gowalla")[0]
    cases = [("Gowalla", gowalla, factors) for factors in (64, 128, 256)]
    cases.append(("Last.fm", split("lastfm")[0], 256))
    cases.append(
        ("Generated", kr.datasets.synthetic(users=100_000, items=25_000, events=5_500_000, random_state=0), 90)
    )
    rows = []
    for name, data, factors in cases:
        problem = Problem(likes_of(data.matrix), factors, alpha=49, ridge=50, threads=2)
        peaks = {library: in_new_process(peak, library, problem) for library in FITS}
        leaner = min(peaks["implicit"], peaks["irspack"])
        rows.append({"data": name, "factors": factors, **peaks, "over the leaner": peaks["kithrec"] / leaner})
    show("Megabytes", rows)


if __name__ == "__main__":
    main()
