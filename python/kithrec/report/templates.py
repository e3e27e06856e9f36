"""The pages' templates, which escape every value."""

from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from kithrec._util.messages import printable


def templates() -> Environment:
    return Environment(
        loader=FunctionLoader(lambda name: files(__package__).joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_plain,
    )


def _plain(value: object) -> object:
    """Strip from text, but not from markup, the characters that would reorder the page or could not be saved."""
    return printable(value) if type(value) is str else value
