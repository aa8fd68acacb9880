"""Facts about exported examples that their rows cannot express, such as the order of classes."""

import json
from typing import Any, NamedTuple, Self

from planetree_rt.common.errors import InputError

METADATA_KEY = "planetree"  # names the .npz array or JSON key that has the metadata
CELL_PREFIX = f"# {METADATA_KEY}: "  # starts the header cell that has it


class Metadata(NamedTuple):
    classes: tuple[str, ...] = ()  # labels in order of class number, including empty classes
    targets: tuple[str, ...] = ()  # names of the target columns
    gestures: bool = False
    inputs: tuple[int, ...] = ()  # numbers (from 1) of the features in use, unless all are

    @classmethod
    def parse_json(cls, text: str) -> Self:
        try:
            return cls.from_dict(json.loads(text))
        except ValueError, RecursionError:
            raise InputError(
                f"its {METADATA_KEY!r} metadata is invalid. Remove it, or export the file again."
            ) from None

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        if isinstance(document, dict):
            classes, targets = document.get("classes", []), document.get("targets", [])
            inputs, is_gesture = document.get("inputs", []), document.get("gestures") is True
            if (
                all(isinstance(each, list) for each in (classes, targets, inputs))
                and all(isinstance(name, str) for name in classes + targets)
                and all(type(number) is int and number > 0 for number in inputs)
            ):
                return cls(tuple(classes), tuple(targets), is_gesture, tuple(inputs))
        raise InputError(f"its {METADATA_KEY!r} metadata is invalid. Remove it.")

    def format_json(self) -> str:
        fields = {name: value for name, value in self._asdict().items() if value}
        return json.dumps(fields, ensure_ascii=False)


NO_METADATA = Metadata()
