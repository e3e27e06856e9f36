"""Run by an installed kithrec that has no extras, outside the checkout. An argument names the module to expect."""

import contextlib
import io
import sys
from pathlib import Path

import kithrec as kr
from kithrec._native import INSTRUCTION_SET
from kithrec.cli.app import run

assert Path(kr.__file__).is_relative_to(sys.prefix)
assert sys.argv[1:] in ([], [INSTRUCTION_SET])
data = kr.datasets.synthetic(users=200, items=150, events=5000, names=True, random_state=0)
train, test = kr.split.per_user(kr.Interactions.from_matrix(data.matrix), random_state=0)
own, popular = (kr.evaluate(model.fit(train), test)["recall@20"] for model in (kr.WMF(), kr.Popularity()))
assert own > 1.2 * popular

data.to_frame().to_csv("plays.csv", index=False)
assert run(["fit", "plays.csv", "--value", "value", "-o", "model.kith"]) == 0
assert run(["recommend", "model.kith", "-o", "lists.parquet"]) == 0
assert kr.Interactions.read("lists.parquet").nnz == 2000

assert run(["demo", "--files", "shop"]) == 0
blend = "fit shop/orders.csv --time date --item-features shop/products.csv --model blend -o blend.kith"
assert run(blend.split()) == 0
assert len(kr.load("blend.kith").recommend("metal-fan-048", reasons=True)) == 10

Path("texts.csv").write_text("text\nsome words\n")
for extra, command in {
    "text": "embed texts.csv",
    "tune": "fit plays.csv --tune -o x.kith",
    "report": "compare plays.csv -o page.html",
    "neural": "fit plays.csv --model nvdm -o x.kith",
    "dask": "fit plays.csv --workers 2 -o x.kith",
    "serve": "serve blend.kith",
}.items():
    with contextlib.redirect_stderr(io.StringIO()) as said:
        assert run(command.split()) == 2
    assert f"pip install 'kithrec[{extra}]'" in said.getvalue(), said.getvalue()
print(f"The main job ran on {INSTRUCTION_SET}.")
