"""kithrec demo"""

import logging
import sys
import threading
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kithrec.cli.commands.report import print_report, read_report, write_page
from kithrec.cli.commands.serve import Port, run_server, tidy_on_sigterm

if TYPE_CHECKING:
    from kithrec.data.interactions import Interactions


_SLOTS = """\
["for you"]
n = 4
where = [["stock", ">", 0]]
max_per = ["label", 2]

["goes with it"]
query = "bought_with"
n = 4

["more of this genre"]
query = "similar"
n = 4
same = "genre"
"""


def demo(
    seed: Annotated[int, Option(metavar="N", help="Seeds the data and the model.")] = 0,
    serve: Annotated[bool, Option("--serve", help="Serve a generated shop instead, and open its page.")] = False,
    port: Port = 8000,
    files: Annotated[
        str | None, Option(metavar="FOLDER", help="Write the manual's example files into a new folder instead.")
    ] = None,
    report: Annotated[
        str | None, Option(metavar="PAGE", help="Run an experiment on simulated visitors instead, and open its report.")
    ] = None,
) -> None:
    """Train on generated data, and show what comes out. Needs no file and no network."""
    if files is not None:
        _write_files(files, seed)
    if report is not None:
        _report_experiment(report, seed)
    if serve:
        _serve_shop(seed, port)
    if files is None and report is None and not serve:
        _show_lists(seed)


def _write_files(folder: str, seed: int) -> None:
    from kithrec._util.messages import listed, note
    from kithrec._util.paths import shown
    from kithrec.datasets.example_files import NAMES, write_example_files

    write_example_files(folder, seed)
    note(f"Wrote synthetic data to {shown(folder)}: {listed(NAMES)}.")


def _shop(seed: int) -> "Interactions":
    from kithrec.data.interactions import Interactions
    from kithrec.datasets.record_shop import record_shop
    from kithrec.datasets.shop_visits import shop_visits

    orders, products = record_shop(seed)
    events = shop_visits(orders, products, seed)
    logging.disable(logging.INFO)  # The notes are about tables that the user never sees.
    try:
        return Interactions.from_frame(
            events, time="date", kind="event", undo="return", basket="order_id", item_features=products
        )
    finally:
        logging.disable(logging.NOTSET)


def _show_lists(seed: int) -> None:
    from kithrec.cli.output import aligned
    from kithrec.cli.reports import quality_table, with_plain_rules
    from kithrec.data.interactions import as_dataset
    from kithrec.evaluation.splits import by_time
    from kithrec.models.blend.model import Blend

    data = _shop(seed)
    print(f"This data is synthetic: a record shop's views, carts, orders and returns, of {as_dataset(data).summary()}.")

    train, test = by_time(data, test_size=0.1)
    started = perf_counter()
    model = Blend(random_state=seed).fit(train)
    print(f"Blend, with no settings, learned from the first 90% of the log in {perf_counter() - started:.1f} s.")

    events = train.to_frame().sort_values("time", kind="stable")
    left = events.drop_duplicates(["user", "item"], keep="last").query("kind == 'cart'").iloc[-1]
    print(f"\n{left['user']} has just left {left['item']} in their cart. The model recommends:\n")
    print(aligned(model.recommend(left["user"], n=5, reasons=True)))
    best_seller = events.query("kind == 'order'")["item"].mode()[0]
    print(f"\nA guest is about to order {best_seller}. What else goes in that order:\n")
    print(aligned(model.recommend_for(cart=[best_seller], n=3, reasons=True)), flush=True)

    print(
        "\nHow well it foretells the last 10%, beside each customer's unbought items and the best sellers:\n",
        flush=True,
    )
    print(aligned(quality_table(with_plain_rules(model), test, metrics=["recall@20", "ndcg@20", "coverage@20"])))
    print("\nNow your own data:\n\n  kithrec fit events.csv --holdout 0.1 -o model.kith")
    print("  kithrec recommend model.kith")


def _open_in_browser(url: str, seconds: float = 0) -> None:
    import webbrowser

    if sys.stdout.isatty():
        (thread := threading.Thread(target=webbrowser.open, args=(url,), daemon=True)).start()
        thread.join(seconds)  # A text browser would block.


def _report_experiment(page: str, seed: int) -> None:
    from kithrec._util.messages import note
    from kithrec._util.outputs import require_page_output, require_writable
    from kithrec._util.paths import as_path, shown
    from kithrec._util.scratch import scratch_folder
    from kithrec.selection.comparison import require_page
    from kithrec.server import require_server_extra

    require_server_extra()
    require_page()
    require_writable(page)
    require_page_output(page)
    from kithrec.cli.demo_experiment import DAYS, VISITS, play_experiment
    from kithrec.datasets.record_shop import record_shop
    from kithrec.experiments.wording import in_words
    from kithrec.storage.events.records import default_store

    notice = f"These visitors are simulated: {VISITS:,} visits to a synthetic record shop, over {DAYS} days."
    print(notice, end="\n\n", flush=True)
    with tidy_on_sigterm(), scratch_folder() as folder:
        model_file = play_experiment(folder, _shop(seed), record_shop(seed)[1], seed)
        words = in_words(read_report(model_file, default_store(model_file), []))
    write_page(words, page, notice)
    print_report(words)
    note(f"Wrote {shown(page)}.")
    _open_in_browser(as_path(page).absolute().as_uri(), seconds=5)


def _serve_shop(seed: int, port: int) -> None:
    from kithrec._util.scratch import scratch_folder
    from kithrec.models.blend.model import Blend
    from kithrec.server import require_server_extra
    from kithrec.server.settings import Settings

    def invite(url: str) -> None:
        print(f"This shop is synthetic. Explore it at {url} and end with Ctrl-C.", flush=True)
        _open_in_browser(url)

    require_server_extra()
    with tidy_on_sigterm(), scratch_folder() as folder:
        Blend(random_state=seed).fit(_shop(seed)).save(folder / "shop.kith")
        (folder / "slots.toml").write_text(_SLOTS, "utf-8")
        settings = Settings.checked(folder / "shop.kith", None, False, None, None, folder / "slots.toml")
        run_server(settings, "127.0.0.1", port, 1, invite)
