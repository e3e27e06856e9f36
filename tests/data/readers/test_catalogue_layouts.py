"""Catalogues as shops' own tools export them: variants, parents, paths and tags."""

import json
import pickle

import pandas as pd
import pytest

import kithrec as kr
from tests.support import refused


def shopify_csv(*rows):
    return pd.DataFrame(list(rows), columns=SHOPIFY_HEADER.split(","), dtype=object).to_csv(index=False)


def meeting(model, *conditions):
    return set(model.recommend_for(n=100, where=list(conditions))["item"])


@pytest.fixture
def fit(write):
    def fit(items, catalogue, name="products.csv", **options):
        events = {"user": range(len(items)), "item": items}
        given = write(catalogue, name) if isinstance(catalogue, str) else catalogue
        return kr.Popularity().fit(kr.Interactions.from_frame(events, item_features=given, **options))

    return fit


SHOPIFY_HEADER = (
    "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,Option2 Name,"
    "Option2 Value,Option3 Name,Option3 Value,Variant SKU,Variant Grams,Variant Inventory Tracker,"
    "Variant Inventory Qty,Variant Inventory Policy,Variant Fulfillment Service,Variant Price,"
    "Variant Compare At Price,Variant Requires Shipping,Variant Taxable,Variant Barcode,Image Src,Image Position,"
    "Image Alt Text,Gift Card,SEO Title,SEO Description,Google Shopping / Gender,Google Shopping / MPN,"
    "Variant Image,Variant Weight Unit,Variant Tax Code,Cost per item,Included / Canada,Price / Canada,Status"
)


def product(handle, vendor, category, tags):
    return {
        "Handle": handle,
        "Title": f"The {handle}",
        "Body (HTML)": f'<p style="color: red; margin: 0">A fine {handle}, made by hand;&nbsp;wash cold.</p>\n<br>',
        "Vendor": vendor,
        "Product Category": category,
        "Tags": tags,
        "Published": "TRUE",
        "Option1 Name": "Size",
        "Status": "active",
    } | picture(handle, 1)


def picture(handle, number):
    return {"Handle": handle, "Image Src": f"https://example.com/{handle}{number}.jpg?v=1", "Image Position": number}


def variant(handle, size, sku, quantity, price, barcode=None):
    return {
        "Handle": handle,
        "Option1 Value": size,
        "Variant SKU": sku,
        "Variant Inventory Tracker": "shopify",
        "Variant Inventory Qty": quantity,
        "Variant Inventory Policy": "deny",
        "Variant Price": price,
        "Variant Taxable": "TRUE",
        "Variant Barcode": barcode,
    }


SHOPIFY_ROWS = [
    product("shirt", "North", "Apparel > Tops", "Summer, linen") | variant("shirt", "S", "SH-S", -4, "9.00", "'0123"),
    variant("shirt", "M", "SH-M", 3, "30.00"),
    variant("shirt", "L", "SH-L", 1, "32.00"),
    picture("shirt", 2),
    product("boot", "South", "Apparel > Shoes", "winter") | variant("boot", "38", "'0038", 0, "80.00"),
    variant("boot", "44", "'0044", 0, "70.00"),
    product("tea", "North", "Food, Beverages > Tea", "summer") | variant("tea", "Default Title", "TEA", 5, "4.00"),
    picture("tea", 2),
]
SHOPIFY = shopify_csv(*SHOPIFY_ROWS)
HANDLES = ["shirt", "boot", "tea"]
SKUS = ["SH-S", "SH-M", "0038", "TEA"]
QUANTITY = "Variant Inventory Qty"


def test_a_product_has_the_stock_options_and_lowest_price_of_its_variants(fit, tmp_path):
    fit(HANDLES, SHOPIFY).save(tmp_path / "m.kith")
    model = kr.load(tmp_path / "m.kith")
    table = model.item_features_
    assert table[QUANTITY].to_dict() == {"boot": 0, "shirt": 4, "tea": 5}
    assert table["Variant Price"].to_dict() == {"boot": 70, "shirt": 30, "tea": 4}
    assert table["Image Src"]["tea"].endswith("tea1.jpg?v=1")
    assert meeting(model, ("Option1 Value", "==", "m"), ("Vendor", "==", "North")) == {"shirt"}
    assert meeting(model, ("Option1 Value", "==", 44)) == {"boot"}
    assert meeting(model, ("Product Category", "!=", "Apparel")) == {"tea"}
    assert meeting(model, ("Product Category", "==", "Food, Beverages")) == {"tea"}


def test_the_column_with_the_logs_items_is_taken_and_kept(fit, write, notes):
    model = fit(SKUS, SHOPIFY)
    assert 'took item from "Variant SKU"' in notes.text
    assert meeting(model, (QUANTITY, ">", 0)) == {"SH-M", "SH-L", "TEA"}
    assert meeting(model, ("Vendor", "==", "South"), ("Status", "==", "active")) == {"0038", "0044"}
    assert model.item_features_["Variant Barcode"].dropna().index.tolist() == ["SH-S"]
    model.update(item_features=write(shopify_csv(variant("boot", "44", "'0044", 2, "70")), "new.csv"))
    assert meeting(model, (QUANTITY, ">", 0), ("Vendor", "==", "South")) == {"0044"}


@pytest.mark.parametrize(
    ("feed", "stock", "price"),
    [
        ({"Handle": ["shirt"], "Variant SKU": ["SH-M"], QUANTITY: [0]}, 1, 32),
        ({"Variant SKU": ["sh-s", "none"], QUANTITY: [2, 9]}, 6, 9),
        ({"Handle": ["shirt"] * 3, "Option1 Value": ["M", "XL", "M"], QUANTITY: [9, 2, 0]}, 3, 32),
        ({"Handle": ["shirt"], "Variant SKU": ["SH-M"], "Option1 Value": ["Medium"], QUANTITY: [5]}, 6, 30),
        ({"Handle": ["shirt"], "Variant SKU": ["SH-L"], "Variant Price": [20]}, 4, 20),
        ({"Handle": ["shirt"], QUANTITY: [0]}, 0, 30),
        ({"Handle": ["shirt"], "Variant SKU": [None], QUANTITY: [10], "Variant Price": [7]}, 10, 7),
        (shopify_csv(SHOPIFY_ROWS[0]), 4, 30),
        (shopify_csv(variant("shirt", "L", "SH-L", 0, "32.00")), 3, 30),
        (shopify_csv(*SHOPIFY_ROWS[:1], *SHOPIFY_ROWS[2:]), 1, 32),
    ],
    ids=range(10),
)
def test_an_update_changes_the_variants_that_it_names(fit, write, tmp_path, feed, stock, price):
    fit(HANDLES, SHOPIFY).save(tmp_path / "m.kith")
    model = kr.load(tmp_path / "m.kith")
    for _ in range(2):
        table = model.update(item_features=write(feed, "new.csv") if isinstance(feed, str) else feed).item_features_
        assert table[QUANTITY].to_dict() == {"boot": 0, "shirt": stock, "tea": 5}
        assert (table["Variant Price"]["shirt"], table["Vendor"]["shirt"]) == (price, "North")


def test_a_products_own_stock_reaches_its_variants(fit):
    model = fit(HANDLES, SHOPIFY).update(item_features={"Handle": ["shirt", "boot"], QUANTITY: [8, 6]})
    model.update(item_features={"Variant SKU": ["SH-L", "38"], QUANTITY: [0, 0]}, remove_items=["tea"])
    assert model.item_features_[QUANTITY].to_dict() == {"boot": 3, "shirt": 6}


def test_the_catalogue_of_a_model_changes_nothing_in_it(fit):
    model = fit(HANDLES, SHOPIFY)
    before = model.item_features_
    pd.testing.assert_frame_equal(model.update(item_features=before[["Variant SKU", QUANTITY]]).item_features_, before)


def test_variants_may_come_with_pickled_events(fit):
    def events(skus, stock):
        catalogue = {"id": ["a"] * len(skus), "sku": skus, "stock": stock}
        return pickle.loads(
            pickle.dumps(kr.Interactions.from_frame({"user": [1], "item": ["a"]}, item_features=catalogue))
        )

    model = kr.Popularity().fit(events(["s", "m", "l"], [1, 2, 4])).update(item_features={"id": ["b"], "stock": [1]})
    assert model.update(events(["s"], [0])).item_features_["stock"]["a"] == 6
    assert model.update(events(["s", "m"], [8, 0])).item_features_["stock"]["a"] == 12


def test_options_may_be_written_as_tags(fit):
    model = fit([1], {"id": [1, 1], "options": ["Size|S", "Size|L"], "stock": [1, 2]})
    assert model.item_features_["stock"][1] == 3
    assert model.update(item_features={"id": [1], "options": ["Size|L"], "stock": [0]}).item_features_["stock"][1] == 1


def test_keys_that_fit_several_variants_are_refused(fit):
    model = fit([1], {"id": [1, 1], "sku": ["a", "a"], "warehouse": ["north", "south"], "stock": [1, 2]})
    with refused('"sku=a" fits several variants.*warehouse'):
        model.update(item_features={"id": [1], "sku": ["a"], "stock": [0]})


def test_one_variant_meets_the_conditions_where_one_is_on_an_option(fit):
    model = fit(HANDLES, SHOPIFY)
    assert meeting(model, ("Option1 Value", "==", "S"), (QUANTITY, ">", 0)) == set()
    assert meeting(model, ("option1 value", "in", ["S", "L"]), (QUANTITY, "!=", 0), ("Variant Price", ">", 31)) == {
        "shirt"
    }
    assert meeting(model, ("Option1 Value", "!=", "S"), (QUANTITY, ">", 0)) == {"tea"}
    assert meeting(model, (QUANTITY, ">", 3), ("Variant Price", ">", 20)) == {"shirt"}


def test_variants_may_first_come_in_an_update(fit):
    model = fit(["a", "b"], {"id": ["a", "b"], "size": [38, 40], "stock": [0, 1]})
    model.update(item_features={"id": ["a", "a"], "size": [38, 44], "stock": [1, 0]})
    assert meeting(model, ("size", ">", 39)) == {"a", "b"}
    assert meeting(model, ("size", ">", 39), ("stock", ">", 0)) == {"b"}
    assert meeting(model, ("size", "==", 38)) == {"a"}


@pytest.mark.parametrize(
    ("feed", "stock"),
    [
        ({"sku": ["s", "m", "s"], "stock": [5, 1, 0]}, 1),
        ({"sku": ["s", "m", "s"], "stock": [5, 1, 0], "updatedAt": ["2024-03-03", "2024-03-01", "2024-03-02"]}, 6),
        ({"sku": ["s", "s", "s"], "stock": [5, 1, 0]}, 0),
        ({"warehouse": ["north", "south", "east"], "stock": [5, 1, 0]}, 6),
        ({"image": ["a.jpg", "b.jpg", "c.jpg"], "stock": [5, 1, 0]}, 0),
        ({"image": ["a.jpg", "b.jpg", "c.jpg"], "stock": [5, None, None]}, 5),
        ({"size": ["s", "m", "l"], "stock": ["yes", "no", "no"]}, "yes"),
    ],
    ids=str,
)
def test_only_the_latest_row_of_each_variant_counts(fit, feed, stock):
    assert fit([1], {"id": [1, 1, 1]} | feed).item_features_["stock"][1] == stock


def test_the_latest_picture_stands_in_a_feed_of_pictures(fit):
    assert fit([1], {"id": [1, 1], "image": ["old.jpg", "new.jpg"]}).item_features_["image"][1] == "new.jpg"


WOO = """\
ID,Type,SKU,Name,Published,Tax class,In stock?,Stock,Low stock amount,Sale price,Regular price,Categories,Parent,\
Attribute 1 name,Attribute 1 value(s)
20,variable,mug,Mug,1,,1,,2,,,"Home > Kitchen, Cups\\, mugs",,Colour,"Red, Blue"
21,variation,mug-red,Mug - Red,1,parent,0,0,,4,8,,mug,Colour,Red
22,variation,mug-blue,Mug - Blue,1,parent,1,3,,,9,,id:20,Colour,Blue
30,variable,,Cap,1,,1,6,,,,Hats,,Size,"S, L"
31,variation,cap-s,Cap - S,1,parent,1,parent,,,12,,id:30,Size,S
32,variation,cap-l,Cap - L,1,parent,1,parent,,,12,,id:30,Size,L
40,simple,pan,Pan,1,,0,0,,,25,Home,,,
"""


def test_children_and_parents_fill_each_others_gaps(fit):
    model = fit([21, 31, 40], WOO)
    assert meeting(model, ("Categories", "==", "home")) == {20, 21, 22, 40}
    assert meeting(model, ("Categories", "==", "Cups, mugs"), ("Attribute 1 value(s)", "==", "Red")) == {20, 21}
    assert model.item_features_["Stock"].to_dict() == {20: 3, 21: 0, 22: 3, 30: 6, 31: 6, 32: 6, 40: 0}
    assert meeting(model, ("Regular price", "==", 9)) == {20, 22}
    model.update(item_features={"ID": [22, 30], "Stock": [0, 0]})
    assert meeting(model, ("Stock", ">", 0)) == set()
    model.update(item_features={"ID": [21], "Stock": [2]})
    assert meeting(model, ("Stock", ">", 0)) == {20, 21}
    model.update(item_features={"ID": [20], "Categories": ["Gifts"]})
    assert meeting(model, ("Categories", "==", "Gifts")) == {20, 21, 22}
    assert pd.isna(model.item_features_["Sale price"][22])


def test_a_parent_with_no_sku_still_describes_its_children(fit):
    model = fit(["mug-red", "cap-s", "pan"], WOO)
    assert meeting(model, ("Categories", "==", "Hats"), ("Stock", ">", 0)) == {"cap-s", "cap-l"}
    assert meeting(model, ("Categories", "==", "Kitchen")) == {"mug", "mug-red", "mug-blue"}


MAGENTO = """\
sku,store_view_code,product_type,categories,name,price,qty,out_of_stock_qty,is_in_stock,configurable_variations
H-S,,simple,,Hood S,52,0,0,0,
H-M,,simple,,Hood M,52,9,0,1,
H,,configurable,"Default Category/Men/Tops,Default Category/Sale",Hood,52,0,0,1,"sku=H-S,size=S|sku=H-M,size=M"
B,,simple,Default Category/Gear,Bag,30,4,0,1,
B,fr,simple,,Sac,,,,,
"""


def test_a_parent_may_list_its_children(fit):
    model = fit(["H", "B"], MAGENTO)
    assert meeting(model, ("qty", ">", 0), ("is_in_stock", "==", 1)) == {"H", "H-M", "B"}
    assert meeting(model, ("categories", "==", "Default Category/Men")) == {"H", "H-S", "H-M"}
    assert model.item_features_["name"]["B"] == "Bag"
    model.update(item_features={"sku": ["H-M", "C", "B"], "qty": [0, 1, 0], "variations": [None, None, "sku=C"]})
    assert meeting(model, ("qty", ">", 0)) == {"B", "C"}


BIGCOMMERCE = """\
Item,ID,Name,Type,SKU,Options,Inventory Tracking,Current Stock,Price,Categories,Image URL (Import)
Product,111,Jar,physical,JAR,,variant,0,25,Kitchen/Storage;Sale,
Variant,112,,,JAR-S,Name=Size|Value=S,,0,,,
Variant,113,,,JAR-L,Name=Size|Value=L,,4,,,
Image,112,,,,,,,,,https://example.com/jar.jpg
Product,112,Towel,physical,TOW,,product,0,49,Bath,
"""


@pytest.mark.parametrize(("items", "stocked"), [([111, 112], {111}), (["JAR-L", "TOW"], {"JAR", "JAR-L"})])
def test_a_column_may_say_which_rows_are_variants_of_the_one_above(fit, items, stocked):
    model = fit(items, BIGCOMMERCE)
    assert meeting(model, ("Current Stock", ">", 0)) == stocked
    assert meeting(model, ("Price", "==", 25), ("Categories", "==", "Kitchen")) >= stocked
    assert len(meeting(model, ("Categories", "==", "Bath"))) == 1


FEED = """\
id\ttitle\tavailability\tprice\titem_group_id\tsize\tproduct_type
a-s\tDress S\tin stock\t15.00 USD\ta\tS\tWomen > Dresses
a-m\tDress M\tout of stock\t12.00 USD\ta\tM\tWomen > Dresses
b-s\tCoat S\tpreorder\t90.00 USD\tb\tS\tWomen > Coats
b-m\tCoat M\tout of stock\t90.00 USD\tb\tM\tWomen > Coats
c\tBelt\tin stock\t5.00 USD\t\t\tMen
"""


def test_a_feed_serves_a_log_of_variants_or_of_their_groups(fit):
    assert meeting(fit(["a-s", "a-m", "c"], FEED, "feed.tsv"), ("availability", "==", "in stock")) == {"a-s", "c"}
    model = fit(["a", "b", "c"], FEED, "feed.tsv")
    assert model.item_features_["availability"].to_dict() == {"a": "in stock", "b": "preorder", "c": "in stock"}
    assert meeting(model, ("price", "==", "15.00 USD"), ("product_type", "==", "Women")) == {"a"}


NESTED = [
    {"variants": [{"sku": "a-s", "qty": 7}, {"sku": "a-m", "qty": 0}], "id": 1, "vendor": "North", "stock": 7},
    {"id": 2, "vendor": "South", "stock": 0, "variants": [{"sku": "b", "qty": 0}]},
]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "frame"])
def test_a_product_may_hold_a_list_of_its_variants(fit, form, tmp_path):
    given = pd.DataFrame(NESTED)
    if form != "frame":
        given = tmp_path / f"products.{form}"
        given.write_text("\n".join(map(json.dumps, NESTED)))
        if form == "parquet":
            pd.DataFrame(NESTED).to_parquet(given)
    assert meeting(fit([1, 2], given), ("variants.qty", ">", 0), ("stock", "==", 7)) == {1}
    for options in ({}, {"item_feature_id": "variants.sku"}):
        model = fit(["a-m", "b"], given, **options)
        assert meeting(model, ("variants.qty", "==", 0), ("vendor", "==", "North")) == {"a-m"}


def test_products_may_be_wrapped_in_one_record(fit, write):
    model = fit([1, 2], json.dumps({"products": NESTED}), "products.json")
    assert meeting(model, ("products.variants.qty", ">", 0), ("products.stock", "==", 7)) == {1}
    model.update(item_features=write(json.dumps({"products": [{"id": 1, "stock": 3}]}), "new.json"))
    assert meeting(model, ("products.stock", "==", 3)) == {1}


@pytest.mark.parametrize("variants", [[{"sku": "a-s"}, {"sku": "a-m", "qty": 2}], [{"sku": "a-m", "qty": 2}]])
def test_a_nested_variant_keeps_what_an_update_leaves_out(fit, variants):
    model = fit([1, 2], pd.DataFrame(NESTED)).update(item_features={"id": [1], "variants": [variants]})
    assert model.item_features_["variants.qty"].to_dict() == {1: 9, 2: 0}


@pytest.mark.parametrize(
    "columns",
    [
        {"parent": [2, 3, 1], "stock": [0, 5, None], "brand": ["x", None, "y"]},
        {"parent_id": [7, 1, 1], "stock": [0, 5, None], "brand": ["x", None, "y"]},
        {"parent": ["Nestle", None, "Mars"], "stock": [0, 5, None]},
        {"sku": ["a", "b", "c"], "size": [38, 40, None], "stock": [0, 5, None]},
        {"type": ["product", "product", "video"], "price": [1, None, 3]},
        {"type": ["Product", "Service", "Variant"], "price": [1, None, None]},
        {"title": ["A > B", "AC/DC", None], "handle": ["a", "b", "c"], "brand": ["x", "y", None]},
        {"sku": ["a", "b", "c"], "children": ["b", None, None], "title": ["A", "B", "C"]},
        {"children": ["yes", "no", None], "offers": ["2 for 1", None, None], "sku": ["x", "y", "z"]},
        {"summary": ["Soft, warm", "Light, dry", "Red, big"], "city": ["Portland, OR", "Austin, TX", "Reno, NV"]},
        {"category": ["Food, Drink", "TV/Audio", "Toys"], "stock": [1, 2, 3]},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_a_tidy_catalogue_that_only_looks_like_an_export_is_read_as_it_is(fit, columns):
    given = pd.DataFrame({"id": [1, 2, 3]} | columns).set_index("id")
    table = fit([1, 2, 3], given.to_csv()).item_features_
    assert [table[name].isna().tolist() for name in table] == [given[name].isna().tolist() for name in given]
    for name in set(given) - {"parent_id"}:
        assert table[name].dropna().tolist() == given[name].dropna().tolist()


@pytest.mark.parametrize("ids", [["a1", "A1", "b"], ["007", "7", "8"]], ids=str)
def test_two_listed_ids_that_are_nearly_alike_stay_two(fit, ids):
    model = fit(ids, "id,price\n" + "".join(f"{id},{n}\n" for n, id in enumerate(ids)))
    model.update(item_features={"id": ids[1:2], "price": [9]})
    assert model.item_features_["price"].to_dict() == dict(zip(ids, [0, 9, 2], strict=True))


def test_a_title_is_no_path_and_other_categories_keep_their_case(fit):
    columns = {"title": ["A > B", "A", "AC/DC"], "brand": ["Acme", "acme", "B>C"], "size": ["S/M", "S", "M"]}
    model = fit([1, 2, 3], {"id": [1, 2, 3]} | columns)
    assert [meeting(model, (name, "==", cells[1])) for name, cells in columns.items()] == [{2}] * 3


def test_a_user_has_no_variants():
    feed = {"id": [1, 1], "size": ["S", "M"]}
    assert kr.Interactions.from_frame({"user": [1], "item": [1]}, user_features=feed).user_features["size"][1] == "M"


def test_numbers_that_fit_two_columns_alike_are_not_guessed(fit):
    with refused('"variant_id".*"product_id".*item_feature_id'):
        fit([1, 2], {"variant_id": [1, 2, 3], "product_id": [1, 1, 2], "stock": [0, 2, 0]})


def lines(*records):
    return "\n".join(map(json.dumps, records))


def test_a_json_update_changes_only_the_keys_that_it_has(fit, write):
    products = [{"tags": ["a", "b"], "id": n, "price": 5, "stock": 2, "box": {"cm": 1, "kg": 1}} for n in range(3)]
    model = fit([0, 1, 2], lines(*products), "products.jsonl")
    changes = [{"id": 0, "price": 4}, {"id": 1, "stock": None, "box": {"cm": 2}}, {"id": 0, "stock": 0}]
    model.update(item_features=write(lines(*changes, {"id": 2, "box": {"kg": 3}, "tags": []}), "changes.jsonl"))
    table = model.item_features_.fillna(-1)[["price", "stock", "box.cm", "box.kg", "tags"]]
    assert table.to_numpy().tolist() == [[4, 0, 1, 1, ["a", "b"]], [5, -1, 2, 1, ["a", "b"]], [5, 2, 1, 3, []]]


def test_tags_are_alike_in_any_case(fit):
    model = fit([0, 1, 2, 3], {"id": [0, 1, 2, 3], "tags": ["Sale, SALE", "sale", "wool", "silk"]})
    model.update(item_features={"id": [3], "tags": ["sALE"]})
    assert meeting(model, ("tags", "not in", ["SaLe"])) == {2}
    assert len(model.recommend_for(max_per=("tags", 1))) == 2
    assert len(model.recommend_for(max_per=("tags", 3))) == 4


@pytest.mark.parametrize(
    ("name", "cells", "value", "rows"),
    [
        ("Tags", ["a, b", "fit|slim, a", "c, d"], "a", {0, 1}),
        ("Tags", ["Home, Garden", "Home, Garden|Tools", "Tools"], "Home, Garden", {0, 1}),
        ("Shop Tags", ["a, b", "c, d", "e"], "d", {1}),
        ("x", [*"abcdefghijkl", "a|b"], "b", {1, 12}),
        ("age", [">65", "65", "kids"], "65", {1}),
        ("Category", ["Men > Hats", "Hats > Wool", "Hatstands"], "Hats", {1}),
        ("Category", ["Men > Hats", "Women>Hats > Wool", "Men"], "hats", {0, 1}),
        ("Category", ["Men > Hats", "Men > Hats > Wool", "Men"], "Men>Hats", {0, 1}),
    ],
    ids=str,
)
def test_tags_and_paths_are_parted_as_they_were_meant(fit, name, cells, value, rows):
    items = list(range(len(cells)))
    assert meeting(fit(items, {"id": items, name: cells}), (name, "==", value)) == rows
