"""One plain command on a shop's two exports, in the layout that Shopify writes."""

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.models.internals import state_of

ADDRESS = "Name", "Street", "Address1", "Address2", "Company", "City", "Zip", "Province", "Country", "Phone"
ORDER_COLUMNS = ",".join(
    [
        "Name,Email,Financial Status,Paid at,Fulfillment Status,Fulfilled at,Accepts Marketing,Currency,Subtotal",
        "Shipping,Taxes,Total,Discount Code,Discount Amount,Shipping Method,Created at,Lineitem quantity,Lineitem name",
        "Lineitem price,Lineitem compare at price,Lineitem sku,Lineitem requires shipping,Lineitem taxable",
        "Lineitem fulfillment status",
        *(f"{side} {name}" for side in ("Billing", "Shipping") for name in ADDRESS),
        "Notes,Note Attributes,Cancelled at,Payment Method,Payment Reference,Refunded Amount,Vendor",
        "Outstanding Balance,Employee,Location,Device ID,Id,Tags,Risk Level,Source,Lineitem discount",
        *(f"Tax {n} Name,Tax {n} Value" for n in range(1, 6)),
        "Phone,Receipt Number,Duties,Billing Province Name,Shipping Province Name,Payment ID,Payment Terms Name",
        "Next Payment Due At,Payment References",
    ]
).split(",")
PRODUCT_COLUMNS = ",".join(
    [
        "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published",
        *(f"Option{n} Name,Option{n} Value,Option{n} Linked To" for n in (1, 2, 3)),
        "Variant SKU,Variant Grams,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy",
        "Variant Fulfillment Service,Variant Price,Variant Compare At Price,Variant Requires Shipping,Variant Taxable",
        "Variant Barcode,Image Src,Image Position,Image Alt Text,Gift Card,SEO Title,SEO Description",
        *(f"Google Shopping / {name}" for name in ("Google Product Category", "Gender", "Age Group", "Condition")),
        *(f"Google Shopping / Custom Label {n}" for n in range(5)),
        "Variant Image,Variant Weight Unit,Variant Tax Code,Cost per item,Included / International,Status",
    ]
).split(",")
STOCK = {f"P{product:02}-{size}": (product + j) % 3 * 4 for product in range(16) for j, size in enumerate("SL")}


def product_rows():
    for product in range(16):
        handle = f"shirt-{product}"
        own = {
            "Title": f"Shirt, number {product}",
            "Body (HTML)": f'<p class="lead">Soft cotton.</p>\n<p>Cut {product}</p>',
            "Vendor": "Acme",
            "Product Category": "Apparel & Accessories > Clothing",
            "Type": ["Summer", "Winter"][product % 2],
            "Tags": ["cotton, sale", "cotton, new"][product % 2],
            "Published": "true",
            "Option1 Name": "Size",
            "Image Src": f"https://cdn.example.com/{handle}.jpg",
            "Image Position": 1,
            "Gift Card": "false",
            "Status": "active",
        }
        for size in "SL":
            sku = f"P{product:02}-{size}"
            variant = {"Option1 Value": size, "Variant SKU": sku, "Variant Inventory Qty": STOCK[sku]}
            variant |= {"Variant Price": "19.90", "Variant Inventory Policy": "deny", "Variant Grams": "200.0"}
            yield {"Handle": handle} | variant | (own if size == "S" else {})
        yield {"Handle": handle, "Image Src": f"https://cdn.example.com/{handle}-back.jpg", "Image Position": 2}


def order_rows():
    """Yield 150 orders, the newest first. Every tenth has no e-mail address, and every 25th was cancelled."""
    rng = np.random.default_rng(0)
    for order in range(150, 0, -1):
        date = f"{pd.Timestamp('2024-03-01') + pd.Timedelta(hours=9 * order)} +0100"
        shared = {
            "Name": f"#{1000 + order}",
            "Email": f"c{order % 37}@example.com" * (order % 10 > 0),
            "Created at": date,
        }
        own = {"Financial Status": "paid", "Paid at": date, "Total": "59.70", "Id": 5_600_000_000_000 + order}
        own |= {"Billing Name": f"Person {order % 37}", "Billing Zip": "'01234", "Notes": "Ring twice,\nplease"}
        own |= {"Cancelled at": date, "Financial Status": "refunded"} if order % 25 == 0 else {}
        own |= {"Receipt Number": f"1-{order}", "Source": "pos"} if order % 10 == 0 else {"Source": "web"}
        for line, sku in enumerate([*rng.choice(list(STOCK), 3, replace=False), *[""] * (order == 7)]):
            item = {"Lineitem quantity": 1, "Lineitem name": f"Shirt {sku}" if sku else "Tip", "Lineitem sku": sku}
            yield shared | item | {"Lineitem price": "19.90", "Lineitem discount": "0.00"} | ({} if line else own)


@pytest.fixture
def exports(cli):
    pd.DataFrame(order_rows(), columns=ORDER_COLUMNS, dtype=object).to_csv("orders.csv", index=False)
    pd.DataFrame(product_rows(), columns=PRODUCT_COLUMNS, dtype=object).to_csv("products.csv", index=False)


@pytest.mark.usefixtures("exports")
def test_a_plain_fit_says_what_it_took_and_a_rule_on_stock_holds(cli):
    notes = cli("fit orders.csv --item-features products.csv -o m.kith").err
    assert 'user from "Email", item from "Lineitem sku", time from "Created at", basket from "Name"' in notes
    assert 'took item from "Variant SKU"' in notes
    assert "37 users, 15 guest orders, 32 items" in notes
    model = kr.load("m.kith")
    lists = model.recommend(n=32, exclude_seen=False, where=[("Variant Inventory Qty", ">", 0)])
    in_stock = {sku for sku, count in STOCK.items() if count}
    assert lists.groupby("user")["item"].agg(set).to_dict() == {f"c{n}@example.com": in_stock for n in range(37)}


@pytest.mark.usefixtures("exports")
@pytest.mark.parametrize("condition", ["Financial Status==paid", "Financial Status!=refunded", 'Cancelled at==""'])
@pytest.mark.parametrize("more", ["", "--basket Id", pytest.param("--workers 1", marks=pytest.mark.slow)])
def test_a_condition_takes_whole_orders(condition, more):
    assert (
        run(["fit", "orders.csv", "--where", condition, *f"--model wmf --set epochs=1 -o m.kith {more}".split()]) == 0
    )
    state = state_of(kr.load("m.kith"))
    assert np.unique(state.histories.log.baskets, return_counts=True)[1].tolist() == [3] * 144
    assert len(state.users.guests) == 12
