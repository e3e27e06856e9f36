"""kithrec demo"""

import sys
import threading
from time import perf_counter
from typing import Annotated

from typer import Option

from kithrec.cli.commands.serve import Port, run_server, tidy_on_sigterm


def demo(
    seed: Annotated[int, Option(metavar="N", help="Seeds the data and the model.")] = 0,
    serve: Annotated[bool, Option("--serve", help="Serve a generated shop instead, and open its page.")] = False,
    port: Port = 8000,
    files: Annotated[
        str | None, Option(metavar="FOLDER", help="Write the manual's example files into a new folder instead.")
    ] = None,
) -> None:
    """Train on generated data, and show what comes out. Needs no file and no network."""
    if files is not None:
        _write_files(files, seed)
    if serve:
        _serve_shop(seed, port)
    if files is None and not serve:
        _show_lists(seed)


def _write_files(folder: str, seed: int) -> None:
    from kithrec._util.messages import listed, note
    from kithrec._util.paths import shown
    from kithrec.datasets.example_files import NAMES, write_example_files

    write_example_files(folder, seed)
    note(f"Wrote synthetic data to {shown(folder)}: {listed(NAMES)}.")


def _show_lists(seed: int) -> None:
    from kithrec.cli.output import aligned
    from kithrec.cli.reports import quality_table, with_plain_rules
    from kithrec.data.interactions import as_dataset
    from kithrec.datasets.generated import synthetic
    from kithrec.evaluation.splits import by_time
    from kithrec.models.als.wmf import WMF
    from kithrec.models.blend.model import Blend
    from kithrec.models.internals import state_of

    data = synthetic(users=3000, items=4000, events=150_000, times=True, names=True, random_state=seed)
    print(f"This data is synthetic: {as_dataset(data).summary()}.")
    print("Each listener has a main genre and a second one. The names show genres to you; the model never sees them.")

    train, test = by_time(data, test_size=0.2)
    started = perf_counter()
    model = Blend(random_state=seed).fit(train)
    print(f"\nBlend, with no settings, learned from the first 80% of the plays in {perf_counter() - started:.2f} s.")

    user = str(data.user_ids[0])
    item = str(data.item_ids[state_of(model).popularity.argmax()])
    played = train.to_frame().query("user == @user")["item"].value_counts().index[:6]
    print(f"\n{user} played {', '.join(played)} the most. The model recommends:\n")
    print(aligned(model.recommend(user, n=5)))
    print(f"\nThe items most like {item}:\n")
    print(aligned(model.similar_items(item, n=5)), flush=True)

    print("\nHow well it foretells the last 20%, beside plain WMF and the most popular items:\n", flush=True)
    systems = {"Blend": model} | with_plain_rules(WMF(random_state=seed).fit(train))
    print(aligned(quality_table(systems, test, metrics=["recall@20", "ndcg@20", "coverage@20"])))
    print("\nNow your own data:\n\n  kithrec fit orders.csv --time date --model blend --holdout 0.2 -o model.kith")
    print("  kithrec recommend model.kith")


def _serve_shop(seed: int, port: int) -> None:
    import webbrowser

    from kithrec._util.scratch import scratch_folder
    from kithrec.data.interactions import Interactions
    from kithrec.datasets.record_shop import record_shop
    from kithrec.models.blend.model import Blend
    from kithrec.server import require_server_extra
    from kithrec.server.settings import Settings

    def invite(url: str) -> None:
        print(f"This shop is synthetic. Explore it at {url} and end with Ctrl-C.", flush=True)
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # A text browser would block.

    require_server_extra()
    with tidy_on_sigterm(), scratch_folder() as folder:
        orders, products = record_shop(seed)
        data = Interactions.from_frame(orders, time="date", item_features=products)
        Blend(random_state=seed).fit(data).save(folder / "shop.kith")
        run_server(Settings.checked(folder / "shop.kith", None, False, None, None), "127.0.0.1", port, 1, invite)
