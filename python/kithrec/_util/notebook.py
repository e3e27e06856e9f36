"""How results show in a notebook."""

from html import escape

import pandas as pd


def card(title: str, *parts: str | pd.DataFrame) -> str:
    """HTML of a title, and then sentences and tables. Their text stays text, also to a notebook's typesetter of $…$."""
    body = "".join(
        f"<p>{escape(part)}</p>"
        if isinstance(part, str)
        else part.to_html(index=False, border=0, na_rep="", float_format="{:.4f}".format)
        for part in parts
        if len(part)
    )
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b></p>{body}</div>'
