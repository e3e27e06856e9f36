"""kithrec embed"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kithrec._util.messages import counted, note
from kithrec._util.outputs import replacing_all, require_distinct_outputs, require_model_output
from kithrec._util.paths import shown
from kithrec.cli.flags.documents import DocumentFlags
from kithrec.cli.flags.groups import Force, Raw, given_flags, text_option, with_flag_groups
from kithrec.cli.flags.reading import FileFlags
from kithrec.cli.flags.settings import Settings, new_model
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec._util.arrays import Floats
    from kithrec.data.corpus import Corpus

_STOP_WORDS = {"english": "english", "none": None}


@with_flag_groups
def embed(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="A folder of texts; or a table with a text in each row.")
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A .npy, .parquet or .csv file. [default: standard output]"),
    ] = None,
    *,
    using: Annotated[str | None, text_option("MODEL", "Embed with this saved model, in place of fitting one.")] = None,
    model: Annotated[str | None, text_option("NAME", "wmf, expomf, nvdm, mf or rbm. [default: wmf]")] = None,
    settings: Settings = None,
    save: Annotated[str | None, text_option("MODEL", "Where to save the fitted model.")] = None,
    force: Force = False,
    seed: Annotated[int, Option(metavar="N", help="Seeds the model.")] = 0,
    normalize: Annotated[bool, Option(help="Whether to scale each vector to unit length.")] = True,
    label: Annotated[str | None, text_option("COLUMN", "A column to copy into the output.")] = None,
    map: Annotated[str | None, text_option("PAGE", "Also draw the documents on a map, in an .html file.")] = None,
    max_words: Annotated[int | None, text_option("N", "Keep the N words in most texts. [default: 10000]")] = None,
    min_documents: Annotated[int | None, text_option("N", "Leave out words in fewer texts.")] = None,
    max_share: Annotated[float | None, text_option("SHARE", "Leave out words in a larger share of the texts.")] = None,
    stop_words: Annotated[
        str | None, text_option("english|none|A,B,...", "Words to leave out. [default: english]")
    ] = None,
    lowercase: Annotated[bool | None, Option(help="Whether to ignore case. [default: yes]", show_default=False)] = None,
    strip_accents: Annotated[
        bool | None, Option(help="Whether to ignore accents. [default: no]", show_default=False)
    ] = None,
    raw: Raw = False,
    documents: DocumentFlags,
    file_flags: FileFlags,
) -> None:
    """Turn texts into vectors."""
    from kithrec._util.arrays import unit_rows
    from kithrec._util.table_files import check_destination, require_table_of
    from kithrec.cli.reports import fit_and_report
    from kithrec.data.corpus import Corpus
    from kithrec.data.interactions import as_dataset
    from kithrec.models.internals import algorithm_of, state_of
    from kithrec.models.queries.new_users import require_tokeniser
    from kithrec.models.registry import load

    counting = given_flags(max_words=max_words, min_documents=min_documents, max_share=max_share)
    counting |= given_flags(stop_words=stop_words, lowercase=lowercase, strip_accents=strip_accents)
    for name, value in (counting | {"model": model, "set": settings, "save": save}).items():
        if using is not None and value is not None:
            raise InputError(
                f"--{name.replace('_', '-')} is for fitting a model, and --using takes a fitted one. Drop one."
            )
    if stop_words is not None:
        counting["stop_words"] = _STOP_WORDS.get(stop_words.lower(), [word.strip() for word in stop_words.split(",")])
    require_distinct_outputs([output, save, map, _ids_file(output)], [*documents.files(sources, file_flags), using])
    if map is not None:
        from kithrec.report.map_page import require_map_output

        require_map_output(map)
    require_model_output(save)
    if _ids_file(output) is None:
        check_destination(output)
        require_table_of(output, "a table of vectors", "factor_0")
    learner = new_model(model or "wmf", settings, seed) if using is None else load(using)
    if using is not None:
        require_tokeniser(state_of(learner))
        counting["like"] = state_of(learner).as_dataset()
    if "factors" not in learner.get_params():
        raise InputError(f"{algorithm_of(learner).name} has no vectors. Use another model.")

    texts = documents.read(sources, file_flags, label)
    corpus = Corpus.from_texts(**texts._asdict() | counting)
    note(f"Read {as_dataset(corpus).summary()}.")
    vectors = learner.transform(corpus) if using else fit_and_report(learner, corpus).user_embeddings_
    if save is not None:
        learner.save(save, force=force)
        note(f"Saved {shown(save)}.")
    if map is not None:
        from kithrec.report.maps import write_document_map

        write_document_map(map, as_dataset(corpus), vectors, corpus.labels, list(texts.texts))
    if output is not None or map is None:
        _write(unit_rows(vectors) if normalize else vectors, corpus, output, raw)


def _ids_file(output: str | None) -> str | None:
    """Return the file for the IDs that goes beside a .npy output, which holds only one array."""
    return f"{output[:-4]}.ids.csv" if output is not None and output.lower().endswith(".npy") else None


def _write(vectors: "Floats", corpus: "Corpus", output: str | None, raw: bool) -> None:
    import numpy as np
    import pandas as pd

    from kithrec._util.table_files import write_file
    from kithrec.cli.output import write

    names = pd.DataFrame({"id": corpus.user_ids} | ({} if corpus.labels is None else {"label": corpus.labels}))
    if output is not None and (beside := _ids_file(output)):
        with replacing_all([beside, output]) as (for_ids, for_vectors):
            write_file([names], for_ids, beside, raw)
            with for_vectors.open("wb") as stream:
                np.save(stream, vectors)
        note(f"Wrote {counted(len(vectors), 'vector')} to {shown(output)}, and their IDs to {shown(beside)}.")
    else:
        write([pd.concat([names, pd.DataFrame(vectors).add_prefix("factor_")], axis=1)], output, raw)
