"""The bodies of requests and answers about slots and pages."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictStr, create_model

from kithrec.ranking.slots import Query
from kithrec.server import schemas
from kithrec.server.settings import LONGEST_ID, MOST_SLOTS


def _fields_of_lists(*names: str) -> Any:
    """Return a request with those fields of a list's."""
    declared = schemas.ListRequest.model_fields
    fields: dict[str, Any] = {name: (declared[name].annotation, declared[name]) for name in names}
    return create_model("Fields", __config__=ConfigDict(extra="forbid"), **fields)


_Visit = _fields_of_lists("user", "session", "cart")


class PageRequest(_Visit, _fields_of_lists("visitor", "preview", "reasons", "show")):  # type: ignore[misc, valid-type]
    slots: Annotated[
        list[Annotated[StrictStr, Field(max_length=LONGEST_ID)]], Field(min_length=1, max_length=MOST_SLOTS)
    ] = Field(description="The names of the page's slots. An earlier one chooses first.")
    item: schemas.Id | None = Field(None, description="The item that the page is about. It is in no list.")


class ExplanationRequest(_Visit):  # type: ignore[misc, valid-type]
    item: schemas.Id = Field(description="The item whose score is explained.")


class SlotList(schemas.NamedList):
    error: str | None = Field(None, description="Why the list is empty, if the slot does not fit the model.")


class Page(schemas.Answer):
    slots: dict[str, SlotList] = Field(description="Each slot's list, by its name.")
    unknown_user: bool = Field(description="True for a user of whom there is no event, who gets a guest's lists.")


class VariantSummary(BaseModel):
    name: str = Field(description="As answers and the report name it.")
    share: float = Field(description="Its share of the people, from 0 to 1.")
    model: str | None = Field(description="Its own model file, if it has one.")
    external: bool = Field(description="Whether the site's own system makes its list.")
    options: dict[str, Any] = Field(description="Those that go over the slot's.")


class SlotSummary(BaseModel):
    name: str = Field(description="As requests name it.")
    query: Query = Field(description="What kind of list it is.")
    options: dict[str, Any] = Field(description="As the file gives them.")
    variants: list[VariantSummary] = Field([], description="In the file's order. Left out if it has none.")


class Slots(BaseModel):
    slots: list[SlotSummary] = Field(description="The slots that are being served, in the file's order.")
    error: str | None = Field(description="Why the file was refused, while an older one serves in its place.")


class CountedItem(schemas.Item):
    lists: int = Field(description="How many of the lists have it.")
    example: str = Field(description="A user, or an item, whose list has it.")


class Overview(schemas.Answer):
    lists: int = Field(description="How many lists were made: one for each user, or each item, that was reached.")
    all_lists: int = Field(description="How many there are. If it is more than `lists`, those are a random sample.")
    empty_lists: int = Field(description="How many of the lists have nothing.")
    places: int = Field(description="The sum of the lists' lengths.")
    catalogue: int = Field(description="The model's items.")
    shown: int = Field(description="How many of those are in any list. For a sample, the true number is no less.")
    items: list[CountedItem] = Field(description="The items in the most lists.")
