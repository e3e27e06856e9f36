"""From a model file to a snapshot, in a process of its own: python -m kithrec.server.preparation JSON

A file that shrinks while it is mapped kills its reader, and what a load takes is all given back when the process ends.
"""

import json
import sys
from pathlib import Path
from typing import Any

from kithrec._util.messages import collected_warnings, on_command_line
from kithrec.data.catalog.name_files import read_names
from kithrec.errors import KithrecError
from kithrec.models.internals import checksum_of, state_of
from kithrec.models.registry import load
from kithrec.server import shared_memory
from kithrec.server.served import ServedModel

BAD_INPUT = 2
NO_ROOM = 3


def load_served(model_file: str, names_file: str | None, names_options: dict[str, Any]) -> ServedModel:
    state = state_of(model := load(model_file))
    with collected_warnings():
        names = None if names_file is None else read_names(names_file, names_options, state.items.values)
        return ServedModel.of(state, names, Path(model_file).stat().st_mtime, checksum_of(model))


def _main(output: str, is_command: bool, arguments: list[Any]) -> int:
    on_command_line.set(is_command)
    try:
        served = load_served(*arguments)
    except (KithrecError, OSError) as error:
        print(json.dumps(str(error)))
        return BAD_INPUT
    try:
        shared_memory.write(Path(output), served)
    except OSError as error:
        print(json.dumps(f"Cannot write a copy of the model into {Path(output).parent}: {error.strerror}."))
        return NO_ROOM
    return 0


if __name__ == "__main__":
    sys.exit(_main(*json.loads(sys.argv[1])))
