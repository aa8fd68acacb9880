"""The files of a Wekinator project directory, and its detection."""

from pathlib import Path

from planetree_rt.common.files import PathLike

INPUT_CONFIG_NAME = "inputConfig.xml"
OUTPUT_CONFIG_NAME = "outputConfig.xml"
DATA_PATH = "current/currentData.arff"
MODEL_PATH_FORMAT = "current/models/model{}.xml"  # takes the index of a class or numeric output
GESTURE_DATA_PATH = "current/currentData.csv"
GESTURE_MODEL_PATH = "current/models/model1.xml"


def find_wekinator_project(path: PathLike) -> Path | None:
    """Return the project directory that `path` identifies, or None.

    `path` may be the directory, or its .wekproj, XML or data file.
    """
    directory = path = Path(path)
    if path.is_file():
        match path.suffix.lower():
            case ".wekproj" | ".xml":
                directory = path.parent
            case ".arff" | ".csv" if path.resolve().parent.name == "current":
                directory = path.resolve().parent.parent
            case _:
                return None
    is_project = (directory / INPUT_CONFIG_NAME).is_file() or list_wekproj_files(directory)
    return directory if is_project else None


def list_wekproj_files(directory: Path) -> list[Path]:
    """Return the .wekproj files in `directory`, sorted, without macOS's `._` metadata files."""
    return sorted(directory.glob("[!.]*.wekproj", case_sensitive=False))
