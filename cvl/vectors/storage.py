"""The folder of a fit on a table. It holds the model and its history, and does not resume."""

from pathlib import Path

from common import files
from common.errors import UserError
from common.runs import model_file, spreadsheets
from common.runs.record import HISTORY, History
from cvl.vectors.network import VectorCVL

MODEL = "model.keras"


def checked(folder: Path) -> Path:
    """Returns the folder if it is empty or holds only an earlier fit on a table, or refuses it."""
    held = {path.name for path in folder.glob("[!.]*")}
    is_earlier_fit = (
        held == {MODEL, HISTORY}
        and model_file.description(folder / MODEL)["config"].get("preset") == "vectors"
    )
    if folder.is_file() or (held and not is_earlier_fit):
        raise UserError(
            f"{folder} is not empty, and holds no fit on a table: choose another folder"
        )
    return folder


def write(folder: Path, model: VectorCVL, history: History) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model_file.write(model, folder / MODEL)
    files.write_text(folder / HISTORY, spreadsheets.to_csv(history))
