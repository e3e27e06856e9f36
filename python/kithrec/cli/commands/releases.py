"""kithrec rollback and kithrec accept"""

from kithrec._util.messages import note
from kithrec._util.paths import shown
from kithrec.cli.flags.groups import ModelFile


def rollback(model_file: ModelFile) -> None:
    """Return a served file to the model before it, or a refused file to the last good model."""
    from kithrec.models.erasure import roll_back_without_erased
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load

    roll_back_without_erased(model_file)
    state = state_of(load(model_file))
    note(f"{shown(model_file)} is back at the fit {state.fit_id}, with {state.as_dataset().summary()}.")
    note("The next update takes the stored events since then. Give it again any files and retired items since then.")


def accept(model_file: ModelFile) -> None:
    """Let servers take up a file that they refused as much smaller than the last good model."""
    from kithrec.storage import releases

    releases.accept(model_file)
    note(f"{shown(model_file)} is now the last good model.")
