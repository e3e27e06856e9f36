"""The flags that say where the documents are: in a folder, or in a column of a table."""

import os
from typing import TYPE_CHECKING, Any

from kithrec._util.messages import note
from kithrec._util.paths import as_path, matches
from kithrec.cli.flags.groups import FlagGroup, parameter
from kithrec.cli.flags.reading import FileFlags
from kithrec.data.readers.options import Flag
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec.data.dataset import Dataset
    from kithrec.data.readers.text_sources import Documents
    from kithrec.training.state import FittedState


class DocumentFlags(FlagGroup):
    parameters = (
        parameter("text", Flag("COLUMN", "The column of texts."), "text"),
        parameter("id", Flag("COLUMN", "A column of the documents' IDs. [default: the row]")),
        parameter("pattern", Flag("GLOB", "The files to take from a folder of texts."), "*"),
    )

    def files(self, sources: list[str], file_flags: FileFlags) -> list[Any]:
        from kithrec.data.readers.text_sources import documents_in

        folder = _folder(sources, file_flags)
        return _all_matches(sources) if folder is None else list(documents_in(as_path(folder), self["pattern"]))

    def read(self, sources: list[str], file_flags: FileFlags, label: str | None = None) -> "Documents":
        from kithrec.data.corpus import read_documents
        from kithrec.data.readers.dialect import Dialect
        from kithrec.data.readers.text_sources import read_folder

        if (folder := _folder(sources, file_flags)) is not None:
            return read_folder(folder, self["pattern"], file_flags["encoding"])
        return read_documents(sources, self["text"], self["id"], label, Dialect(**file_flags.given()))

    def read_later(self, sources: list[str], file_flags: FileFlags, state: "FittedState[Any]") -> "Dataset":
        """Read new documents for a model. Rows with no IDs are numbered on; of a folder, only new files are taken."""
        import numpy as np

        from kithrec.data.corpus import Corpus
        from kithrec.data.ids import as_id_array
        from kithrec.data.interactions import as_dataset

        documents = self.read(sources, file_flags)
        ids = documents.ids
        if ids is None and state.users.are_text:
            raise InputError("The model's documents have IDs of their own. Name the new ones' column with --id.")
        if ids is None:
            ids = state.users.values.max() + 1 + np.arange(len(documents.texts))
            note(f"The new documents have the IDs {ids[0]} to {ids[-1]}. To give them others, use --id.")
        data = as_dataset(Corpus.from_texts(documents.texts, ids=as_id_array(ids), like=state.as_dataset()))  # type: ignore[arg-type]
        if _folder(sources, file_flags) is not None and (is_known := state.users.find(data.users.values) >= 0).any():
            note(
                f"Left out {is_known.sum():,} of the files, whose paths the model has. To replace one, first remove it."
            )
            return data.select(~is_known, np.ones(len(data.items), bool))
        return data


def _all_matches(sources: list[str]) -> list[Any]:
    return [match for source in sources for match in matches(source)]


def _folder(sources: list[str], file_flags: FileFlags) -> Any:
    found = _all_matches(sources)
    return found[0] if len(found) == 1 and os.path.isdir(found[0]) and file_flags["format"] is None else None  # noqa: PTH112
