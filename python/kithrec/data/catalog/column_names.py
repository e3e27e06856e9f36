"""What a column of a catalogue holds, as far as its name tells."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple


@lru_cache(maxsize=10_000)
def _matches(name: str, wanted: str, unless: str) -> bool:
    words = " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    return bool(re.search(rf"\b({wanted})\b", words)) and not re.search(rf"\b({unless})\b", words)


class ColumnName(NamedTuple):
    """Patterns for whole words of a name, so that "stockQty" and "Stock (qty)" are both "stock qty"."""

    words: str
    unless: str = "(?!)"

    def matches(self, name: str) -> bool:
        return _matches(name, *self)

    def among(self, names: Iterable[str]) -> list[str]:
        return list(filter(self.matches, names))


_VARIANT = "variants?|variations?"

ID = ColumnName("^(g |product |item |entity |post )?id$")
SKU = ColumnName("sku|^(product|item|article) (code|no|number)$", "parent|related|upsell|crosssell|type")
BARCODE = ColumnName("barcode|ean|upc|gtin|isbn|asin|mpn")
HANDLE = ColumnName("^(url |product )?(handle|slug)$")
PARENT = ColumnName("^(post |product )?parent( product| item)?( id| sku| code)?$")
GROUP = ColumnName(f"{PARENT.words}|(item|product) group id$")  # Unlike a parent, a group need have no row.
ITEM_KEY = ColumnName(f"{ID.words}|{SKU.words}|{BARCODE.words}|{HANDLE.words}|{GROUP.words}|({_VARIANT}) id$")
TITLE = ColumnName("^(g |product |item |post )?(title|name)$")
PICTURE = ColumnName("images?|img|photos?|pictures?|thumbnail|url|link|src")
VARIANT_LIST = ColumnName(f"({_VARIANT}|skus|offers|children)$")
VARIANT_KEY = ColumnName(f"{SKU.words}|({_VARIANT})( id| code| name| title)?$", SKU.unless)
OPTION = ColumnName(
    r"options?( \d+)?( values?)?$|attribute \d+ values?"
    "|(size|colou?r|material|pattern|flavou?r|scent|größe|farbe|taille|couleur|talla)$"
)
PLACE = ColumnName("(location|warehouse|store|store view|source)( id| code| name)?$")
PRICE = ColumnName("price|prices|cost|msrp|rrp|preis|prix|precio|prezzo|prijs")
SOLD_OUT = ColumnName("(out of stock|sold out)$")
STOCK = ColumnName(
    f"stock|instock|inventory|qty|quantity|on hand|available|availability|{SOLD_OUT.words}"
    "|(lager)?bestand|voorraad|existencias|quantité|cantidad",
    "low|min|max|minimum|maximum|threshold|notify|policy|track|tracker|tracking|manage|management|backorders?"
    "|increments?|decimal|config|date|at|from|id|code|unit|out of stock qty",
)
OF_ONE_VARIANT = ColumnName(
    f"{_VARIANT}|{ITEM_KEY.words}|{OPTION.words}|{PRICE.words}|{STOCK.words}|weight|grams|position|alt",
    "^product id$|handle",
)
TAGS = ColumnName("(tags|keywords|genres|categories|labels|collections|value s)$|^(item |product )?(tag|keyword)$")
CATEGORY = ColumnName("category|categories|genres?|product type|taxonomy|department")
TIME_OF_CHANGE = ColumnName(
    r"\w*(updated?|modified|changed|checked|timestamp)\w*|^(as ?of|date|time|date ?time|at|ts)$"
)
