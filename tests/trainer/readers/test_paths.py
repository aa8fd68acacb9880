import numpy as np
import pytest

from planetree_rt import InputError
from planetree_trainer import read_examples
from planetree_trainer.sounds.material import read_sounds
from tests.support import audio
from tests.support.files import write_file


@pytest.mark.parametrize("reader", [read_examples, read_sounds])
@pytest.mark.parametrize("paths", [np.ones((3, 2)), [[0.1, 0.2]], None, []])
def test_non_path_argument_is_rejected(reader, paths):
    with pytest.raises(InputError, match=r"expected a file path|paths is empty"):
        reader(paths)


def test_read_sounds_accepts_one_path_and_read_examples_suggests_it(tmp_path):
    kit = audio.write_kit(tmp_path / "kit", strokes=1)
    assert read_sounds(kit).labels == read_sounds(str(kit)).labels == read_sounds([kit]).labels
    for path in (kit, next(kit.rglob("*.wav"))):
        with pytest.raises(InputError, match="read_sounds"):
            read_examples(path)


@pytest.mark.parametrize(
    ("second_text", "expected_names"),
    [
        ("y,x,c\n2,1,a\n", ["b.csv"]),
        ("x,y,c\n1,2,a\n3,4,b\n5,6,b\n", ["a.csv"]),
        ("x,y,c\n1,2,a\n4,3,b\n4,3,b\n", []),
        ("x,y,c\n1,2,b\n", []),
    ],
)
def test_file_that_duplicates_other_files_is_reported(tmp_path, second_text, expected_names):
    first_path, messages = write_file(tmp_path / "a.csv", "x,y,c\n1,2,a\n3,4,b\n"), []
    read_examples([first_path, write_file(tmp_path / "b.csv", second_text)], say=messages.append)
    assert [line.split(": all its rows")[0] for line in messages] == [
        str(tmp_path / name) for name in expected_names
    ]
