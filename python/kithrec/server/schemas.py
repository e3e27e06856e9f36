"""The bodies of requests and answers, from which the OpenAPI schema is made."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    WrapValidator,
    create_model,
)
from pydantic_core import PydanticCustomError

from kithrec.data.catalog.matching import MOST_RULES
from kithrec.data.sparse import LARGEST_VALUE
from kithrec.ranking.campaigns import LARGEST_FACTOR, LAST_RANK
from kithrec.ranking.options import Kind, ListOptions, OneItemOptions, PageOptions, RuleOptions, options_of
from kithrec.server.settings import (
    LARGEST_REVENUE,
    LONGEST_ID,
    MOST_EVENTS,
    MOST_HISTORY,
    MOST_LISTED,
    MOST_RESULTS,
    MOST_ROWS,
    MOST_TEXTS,
)


def _must_be(what: str) -> WrapValidator:
    """Return a validator that gives a union one fault, in place of one for each alternative."""

    def checked(given: Any, check: Callable[[Any], Any]) -> Any:
        is_whole = type(given) is float and given.is_integer() and abs(given) < 2**53  # As pandas sends 17850.
        try:
            return check(int(given) if is_whole else given)
        except ValueError:
            raise PydanticCustomError("refused", f"It must be {what}.") from None

    return WrapValidator(checked)


_VERSION = "It changes with the model or the catalogue, and is the same on every worker and host."
_SHORT_TEXT = f"text of up to {LONGEST_ID} characters"
_Text: TypeAlias = Annotated[StrictStr, Field(max_length=LONGEST_ID)]
_Id: TypeAlias = Annotated[
    _Text | Annotated[StrictInt, Field(gt=-(10**38), lt=10**38)],
    Field(description="Text or an integer."),
    _must_be(f"an integer, or {_SHORT_TEXT}"),
]
Id: TypeAlias = _Id
_Number: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Ids: TypeAlias = Annotated[list[_Id], Field(max_length=MOST_LISTED, fail_fast=True)]
_FewIds: TypeAlias = Annotated[list[_Id], Field(max_length=MOST_HISTORY)]
_Value: TypeAlias = StrictBool | Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)] | _Number | _Text
_Operator: TypeAlias = Literal["==", "=", "!=", "<", "<=", ">", ">=", "in", "not in"]
_Values: TypeAlias = Annotated[
    _Value | Annotated[list[_Value], Field(max_length=MOST_HISTORY)],
    _must_be(f"true, false, a finite number or {_SHORT_TEXT}; or a list of up to {MOST_HISTORY:,} of those"),
]
_NumberOrText: TypeAlias = Annotated[_Number | _Text, _must_be(f"a finite number, or {_SHORT_TEXT}")]
_Condition: TypeAlias = tuple[_Text, _Operator, _Values]
_Cap: TypeAlias = tuple[_Text, Annotated[StrictInt, Field(ge=1, le=10**9)]]
_Caps: TypeAlias = Annotated[
    _Cap | Annotated[list[_Cap], Field(max_length=MOST_RULES)],
    _must_be(f'a column and a count from 1, such as ["brand", 2]; or a list of up to {MOST_RULES} of those'),
]
_Boost: TypeAlias = tuple[
    Annotated[
        _Condition | Annotated[list[_Condition], Field(min_length=1, max_length=MOST_RULES)],
        _must_be('a condition, such as ["margin", ">", 0.4]; or a list of those'),
    ],
    Annotated[_Number, Field(gt=0, le=LARGEST_FACTOR)],
]
_Amount: TypeAlias = Annotated[_Number, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
_History: TypeAlias = Annotated[
    _FewIds | Annotated[dict[_Text, _Amount], Field(max_length=MOST_HISTORY)],
    _must_be(f"a list of up to {MOST_HISTORY:,} IDs, or an object of as many numbers within ±{LARGEST_VALUE:g}"),
]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt rule must not be dropped in silence.


class SessionEvent(_Request):
    item: _Id = Field(description="What they did it to.")
    kind: _Id | None = Field(None, description="By default, the model's commonest kind that is no target.")
    value: _NumberOrText | None = Field(None, description="For a model whose training data had values.")
    time: _NumberOrText | None = Field(None, description="An ISO date or a number; for every event, or for none.")


def _as_event(given: Any) -> Any:
    return given if isinstance(given, dict) else {"item": given}


# The JSON form of each kind of option.
_KINDS: dict[Kind, Any] = {
    "switch": StrictBool,
    "count": Annotated[StrictInt, Field(ge=0, le=MOST_LISTED)],
    "share": Annotated[_Number, Field(ge=0, le=1)],
    "items": _Ids,
    "events": Annotated[
        list[Annotated[SessionEvent, BeforeValidator(_as_event, json_schema_input_type=_Id | SessionEvent)]],
        Field(max_length=MOST_HISTORY, fail_fast=True),
    ],
    "conditions": Annotated[list[_Condition], Field(max_length=MOST_RULES, examples=[[["price", "<", 20]]])],
    "caps": Annotated[_Caps, Field(examples=[["brand", 2]])],
    "columns": Annotated[
        _Text | Annotated[list[_Text], Field(max_length=MOST_RULES)], _must_be("a column's name, or a list of them")
    ],
    "boosts": Annotated[list[_Boost], Field(max_length=MOST_RULES, examples=[[[["margin", ">", 0.4], 2]]])],
    "pins": Annotated[
        dict[_Text, Annotated[StrictInt, Field(ge=1, le=LAST_RANK)]],
        Field(max_length=MOST_RULES, examples=[{"sku-1": 2}]),
    ],
}


def _with_options(record: type) -> Any:
    """Return a request with a field for each option of `record`."""
    fields: dict[str, Any] = {}
    for name, (kind, help, default, choices) in options_of(record).items():
        form = Literal[choices] if choices else _KINDS[kind]
        fields[name] = form | None if default is None else form, Field(default, description=help)
    return create_model(record.__name__, __base__=_Request, **fields)


class RuledRequest(_with_options(RuleOptions)):  # type: ignore[misc]
    n: Annotated[StrictInt, Field(ge=1, le=MOST_RESULTS)] = Field(10, description="The length of the list.")
    show: Annotated[list[_Text], Field(max_length=MOST_RULES)] | None = Field(
        default=None, description="Columns of the catalogue to give for each item."
    )


class Asking(_Request):
    """Who asks for a list, and for which place on the site."""

    user: _Id | None = Field(None, description="Whose list it is. With none, it is a guest's.")
    visitor: _Id | None = Field(None, description="A guest's ID, such as a cookie's. It stands for a missing `user`.")
    slot: _Text | None = Field(None, description="A slot of the slots file, whose options the list takes.")
    preview: Annotated[StrictBool | _Text, _must_be("true, false or a variant's name")] = Field(
        False, description="True for a list that is not recorded; or the name of the variant to show so."
    )


class SimilarRequest(Asking, RuledRequest, _with_options(OneItemOptions)):  # type: ignore[misc]
    item: _Id = Field(description="The item that the list is about.")


class BoughtWithRequest(Asking, RuledRequest, _with_options(PageOptions)):  # type: ignore[misc]
    item: _Id = Field(description="The item that the list is about.")
    n: Annotated[StrictInt, Field(ge=1, le=MOST_RESULTS)] = Field(5, description="The length of the list.")


class AudienceRequest(_Request):
    item: _Id = Field(description="The item to tell them of.")
    n: Annotated[StrictInt, Field(ge=1, le=MOST_LISTED)] = Field(1000, description="The most users to give.")
    exclude_seen: StrictBool = Field(True, description="Whether to leave out those who have had the item.")


class ListRequest(Asking, RuledRequest, _with_options(ListOptions)):  # type: ignore[misc]
    """For `user`; or for a visitor, from their `items` and `friends`. Either may have a `session` and a `cart`."""

    items: _History | None = Field(None, description="A visitor's own items, oldest first; or a value for each item.")
    friends: _FewIds | None = Field(None, description="The users whom a visitor follows.")
    cart: _FewIds | None = Field(None, description=options_of(ListOptions)["cart"].help)
    features: Annotated[dict[_Text, _Values], Field(max_length=MOST_RULES)] | None = Field(
        None, description="A visitor's values in some columns of the users' features."
    )
    exclude_seen: StrictBool | None = Field(None, description="By default true, if the model has the user's history.")
    on_unknown: Literal["popular", "raise", "skip"] = Field(
        "popular", description="What an unknown user gets: a guest's list, a 404, or an empty list."
    )


class Event(_Request):
    user: _Id | None = Field(None, description="Who did it. They may be new.")
    visitor: _Id | None = Field(None, description="A guest's ID. An event needs this or `user`, and may have both.")
    item: _Id = Field(description="What they did it to. It may be new.")
    kind: _Id | None = Field(None, description="One of the model's kinds, or click. By default, a target event.")
    basket: _Id | None = Field(None, description="The order or the visit that it belongs to.")
    value: _NumberOrText | None = Field(None, description="A number, or a type of event of the model's value_map.")
    time: _NumberOrText | None = Field(None, description="An ISO date, or a number, as the training data had.")
    id: _Id | None = Field(None, description="A retry counts once, as does an export's row with this ID.")
    list_id: _Id | None = Field(None, description="That of the list which led to it, for the report.")
    revenue: Annotated[_Number, Field(ge=-LARGEST_REVENUE, le=LARGEST_REVENUE)] | None = Field(
        None, description="What it earned, for the report. No model reads it."
    )


class EventsRequest(_Request):
    events: Annotated[list[Event], Field(max_length=MOST_EVENTS)] = Field(description="A batch, oldest first.")


class ErasureRequest(_Request):
    user: _Id = Field(description="In the body, if there is one. It then stays out of a proxy's log.")


class MergeRequest(_Request):
    guest: _Id = Field(alias="from", description="The guest's ID.")
    into: _Id = Field(description="The account's ID. It may be new.")


_Cell: TypeAlias = Annotated[
    StrictBool
    | Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
    | _Number
    | StrictStr
    | Annotated[list[_Value], Field(max_length=MOST_HISTORY)]
    | None,
    _must_be("true, false, null, a finite number, text or a list"),
]


class ItemsRequest(_Request):
    items: Annotated[list[dict[_Text, _Cell]], Field(max_length=MOST_ROWS)] = Field(
        [], description="Rows of the catalogue: each has `item`, and any of its columns or `retired`."
    )
    retired: Annotated[list[_Id], Field(max_length=MOST_ROWS)] = Field(
        [], description="Items to take out of all lists."
    )


class TextsRequest(_Request):
    texts: Annotated[list[StrictStr], Field(min_length=1, max_length=MOST_TEXTS)] = Field(
        description="The documents to embed."
    )


class Item(BaseModel):
    item: str = Field(description="Its ID.")
    name: str = Field(description="Its name, or else its ID.")


class ScoredItem(Item):
    score: float | None = Field(description="Null for a candidate that the model does not know.")
    reason: str | None = Field(None, description="The strongest cause, such as similar to, or a kind of event.")
    reason_id: str | None = Field(None, description="The item or the friend behind the reason.")
    reason_name: str | None = Field(None, description="That item's name.")
    features: dict[str, Any] | None = Field(None, description="Its value in each column of `show`.")


class Answer(BaseModel):
    fit_id: str = Field(description="Names the fit that answered.")
    version: str = Field(description=_VERSION)
    warnings: list[str] = Field([], description="What was ignored or doubtful. Left out if nothing was.")


class NamedList(BaseModel):
    items: list[ScoredItem] = Field(description="The list, in order.")
    list_id: str = Field(description="Names this list. Send it with a click or a purchase that came of it.")
    variant: str | None = Field(None, description="The variant that they got, where the slot has any.")
    external: bool = Field(False, description="True where that is the site's own: show your list. Otherwise left out.")


class Similar(NamedList, Answer):
    pass


class Recommendations(Similar):
    unknown_user: bool = Field(description="True for a user of whom there is no event, who gets a guest's list.")


class Share(BaseModel):
    kind: str = Field(description="What it comes from: an item, a friend, or another part of the score.")
    id: str | None = Field(description="The item or the friend.")
    name: str | None = Field(description="That item's name.")
    share: float = Field(description="What it adds to the score.")
    signal: str | None = Field(None, description="For Blend, the signal that it comes by.")


class Explanation(Answer):
    score: float = Field(description="The model's score, without boosts.")
    method: Literal["exact", "leave-one-out"] = Field(description="Exact shares sum to the score.")
    shares: list[Share] = Field(description="Those of items and friends come first, from the largest.")


class Items(Answer):
    items: list[Item] = Field(description="The items found.")


class Users(Answer):
    users: list[str] = Field(description="The IDs found.")


class UsedItem(Item):
    value: float = Field(description="How much they used it. A dislike is negative.")
    kind: str | None = Field(None, description="For a model with kinds: the strongest thing that they did with it.")


class History(Answer):
    items: list[UsedItem] = Field(description="The latest first where there are times, and otherwise by value.")
    total: int = Field(description="How many items they have in all.")
    pending_events: int = Field(description="Their stored events that no update has absorbed.")


class Vectors(Answer):
    vectors: list[list[float]] = Field(description="One for each text.")


class Stored(BaseModel):
    stored: int = Field(description="How many events were new.")
    duplicates: int = Field(description="How many were retries.")
    left_out: int = Field(0, description="How many the training data would not have had, if any.")
    reasons: dict[str, int] = Field({}, description="Their counts by placeholder, retired and condition.")
    wrong_times: int = Field(0, description="How many were over a day ahead, if any. They count as sent with no time.")


class ItemsStored(Answer):
    stored: int = Field(description="How many items were changed.")
    unknown: list[str] = Field(description="Those of them that the model in service does not have, even now.")


class Column(BaseModel):
    name: str = Field(description="As rules name it.")
    kind: str = Field(description="Such as category, tags, number, date or text.")
    examples: list[str] = Field(description="Its commonest labels.")


class ModelSummary(BaseModel):
    model: str = Field(description="Its class, such as Blend.")
    fit_id: str = Field(description="Names the fit.")
    version: str = Field(description=_VERSION)
    users: int = Field(description="How many it knows.")
    items: int = Field(description="How many it knows.")
    has_histories: bool = Field(description="Whether its file keeps what each user did.")
    takes_texts: bool = Field(description="Whether it is a model of documents.")
    kinds: list[str] = Field(description="Its kinds of event.")
    columns: list[Column] = Field(description="Those of its catalogue.")


class Health(BaseModel):
    status: Literal["ok"] = Field(description="Lists can be made.")
    events: Literal["ok", "unavailable"] = Field(description="Whether events can be stored.")


class Fault(BaseModel):
    loc: list[str | int]
    msg: str
    type: str


class Faults(BaseModel):
    detail: list[Fault]
