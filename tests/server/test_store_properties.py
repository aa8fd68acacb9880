"""Random sequences of teaching, editing, undo, redo, training and restart, against a reference."""

import shutil
import struct
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from planetree_rt.common.errors import InputError
from planetree_rt.server.storage.example_rows import EncodedRow
from planetree_rt.server.storage.schema import VECTOR_RECIPE, Layout
from tests.support.stores import extend_take, open_model_store, train_store

LABELS = st.sampled_from("abc")
INDICES = st.integers(0, 50)


@dataclass(eq=False)
class Generation:
    """What `delete` replaces. Undo does not revert training."""

    trained_serials: list[int] | None = None


@dataclass(frozen=True)
class State:
    """Each example has a unique serial number, which is also its only feature."""

    takes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the label and serials of each
    generation: Generation = field(default_factory=Generation)

    @property
    def serials(self):
        return sorted(serial for _, serials in self.takes for serial in serials)


class StoreMachine(RuleBasedStateMachine):
    """The reference keeps a complete state for every undo step."""

    def __init__(self):
        super().__init__()
        self.directory, self.stack = Path(tempfile.mkdtemp()), ExitStack()
        self.store = self.stack.enter_context(open_model_store(self.directory))
        self.states, self.undone_states = [State()], []
        self.last_serial = 0
        self.example_ids, self.take_ids = {}, {}  # by serial, as first observed

    def teardown(self):
        self.stack.close()
        shutil.rmtree(self.directory)

    @property
    def takes(self):
        return self.states[-1].takes

    def push_state(self, takes):
        """An edit that changes nothing is not a step."""
        if (takes := tuple(take for take in takes if take[1])) != self.takes:
            self.states.append(State(takes, self.states[-1].generation))
            self.undone_states = []

    def edit_store(self, method_name, *arguments):
        with self.store.edit_examples() as examples:
            getattr(examples, method_name)(*arguments)

    def create_serials(self, count):
        self.last_serial += count
        return tuple(range(self.last_serial - count + 1, self.last_serial + 1))

    def read_class_numbers(self):
        counts = self.store.create_snapshot().label_counts
        return {label: number for number, label in enumerate(counts, 1)}

    @rule(label=LABELS)
    def add_example(self, label):
        serials = self.create_serials(1)
        row = EncodedRow(None, None, struct.pack("<f", *serials), None, None)
        layout = Layout("classifier", (1,), VECTOR_RECIPE)
        self.edit_store("append_to_take", None, label, layout, [row])
        self.push_state([*self.takes, (label, serials)])

    @rule(label=LABELS, counts=st.tuples(*[st.integers(0, 2)] * 2), added_label=st.none() | LABELS)
    def record_take(self, label, counts, added_label):
        """An example may be added between the two parts of the take."""
        self.store.begin_take("classifier", label)
        first = self.create_serials(counts[0])
        extend_take(self.store, [[serial] for serial in first])
        if added_label:
            self.add_example(added_label)
        second = self.create_serials(counts[1])
        extend_take(self.store, [[serial] for serial in second])
        self.store.finish_take()
        self.push_state(sorted([*self.takes, (label, first + second)], key=lambda take: take[1]))

    @rule(old=LABELS, new=LABELS)
    def rename_class(self, old, new):
        if all(label != old for label, _ in self.takes):
            with pytest.raises(InputError, match="no examples of"):
                self.edit_store("rename_class", old, new)
            return
        numbers = self.read_class_numbers()
        self.edit_store("rename_class", old, new)
        if new not in numbers:
            numbers[new] = numbers.pop(old)
        assert self.read_class_numbers() == numbers
        self.push_state((new if label == old else label, serials) for label, serials in self.takes)

    @precondition(lambda self: self.takes)
    @rule(index=INDICES, new_label=st.none() | LABELS)
    def relabel_or_delete_take(self, index, new_label):
        takes, index = list(self.takes), index % len(self.takes)
        serials = takes[index][1]
        if new_label:
            self.edit_store("relabel_take", self.take_ids[serials[0]], new_label)
        else:
            self.edit_store("delete_take", self.take_ids[serials[0]])
        takes[index] = (new_label, serials if new_label else ())
        self.push_state(takes)

    @precondition(lambda self: self.takes)
    @rule(index=INDICES)
    def remove_example(self, index):
        removed = (serials := self.states[-1].serials)[index % len(serials)]
        self.edit_store("remove_example", self.example_ids[removed])
        self.push_state(
            (label, tuple(serial for serial in serials if serial != removed))
            for label, serials in self.takes
        )

    @precondition(lambda self: self.takes)
    @rule(index=INDICES)
    def remove_class(self, index):
        self.edit_store("remove_class", label := self.takes[index % len(self.takes)][0])
        self.push_state(take for take in self.takes if take[0] != label)

    @rule(is_deletion=st.booleans())
    def clear_or_delete_model(self, is_deletion):
        self.edit_store("delete_model" if is_deletion else "remove_all_examples")
        if is_deletion:
            self.states, self.undone_states = [*self.states, State()], []
        else:
            self.push_state([])

    @rule(count=st.integers(1, 4))
    def undo_steps(self, count):
        for _ in range(min(count, len(self.states) - 1)):
            with self.store.edit_examples() as examples:
                examples.history.undo_step()
            self.undone_states.append(self.states.pop())

    @rule(count=st.integers(1, 4))
    def redo_steps(self, count):
        for _ in range(min(count, len(self.undone_states))):
            with self.store.edit_examples() as examples:
                examples.history.redo_step()
            self.states.append(self.undone_states.pop())

    @precondition(lambda self: self.takes)
    @rule()
    def train_model(self):
        train_store(self.store)
        self.states[-1].generation.trained_serials = self.states[-1].serials
        assert not self.store.read_contents().needs_training

    @rule()
    def restart_server(self):
        """Copy the files of the open store, because closing it could conceal an unsaved change."""
        numbers, previous_directory = self.read_class_numbers(), self.directory
        self.directory = Path(tempfile.mkdtemp())
        shutil.copytree(previous_directory, self.directory, dirs_exist_ok=True)
        self.stack.close()
        shutil.rmtree(previous_directory)
        self.store = self.stack.enter_context(open_model_store(self.directory))
        assert self.read_class_numbers() == numbers

    @invariant()
    def check_examples(self):
        contents, actual_takes = self.store.read_contents(), {}
        if (examples := contents.examples) is not None:
            columns = examples.points[:, 0], examples.ids, contents.take_ids, examples.classes
            for serial, example_id, take_id, class_index in zip(*columns, strict=True):
                assert self.example_ids.setdefault(serial, int(example_id)) == example_id
                assert self.take_ids.setdefault(serial, int(take_id)) == take_id
                take = actual_takes.setdefault(take_id, (examples.labels[class_index], []))
                take[1].append(serial)
        assert len(set(self.example_ids.values())) == len(self.example_ids)
        actual = [(label, tuple(serials)) for label, serials in actual_takes.values()]
        assert sorted(actual) == sorted(self.takes)
        assert [(take.id, take.label, take.example_count) for take in contents.takes] == sorted(
            (self.take_ids[serials[0]], label, len(serials)) for label, serials in self.takes
        )

    @invariant()
    def check_snapshot(self):
        snapshot, state = self.store.create_snapshot(), self.states[-1]
        expected_counts = Counter(label for label, serials in self.takes for _ in serials)
        assert +Counter(snapshot.label_counts) == expected_counts
        assert bool(snapshot.undo_description) == (len(self.states) > 1)
        assert bool(snapshot.redo_description) == bool(self.undone_states)
        trained_serials = snapshot.model and snapshot.model.examples.points[:, 0].tolist()
        assert trained_serials == state.generation.trained_serials
        assert self.store.warnings == []


TestStore = StoreMachine.TestCase
TestStore.settings = settings(max_examples=30, stateful_step_count=40)
