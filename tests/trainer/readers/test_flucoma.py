import json

import pytest
from hypothesis import given, settings

from planetree_rt import InputError
from planetree_trainer import read_examples
from tests.support.files import expect_success_or_input_error, mutate_json, write_file
from tests.support.shared import DATA_DIRECTORY

DATA_SET = {"cols": 2, "data": {"a": [0.5, 1], "b": [2, 3]}}
LABEL_SET = {"cols": 1, "data": {"b": ["snare"], "a": ["kick"]}}
KNN = {"labels": LABEL_SET, "tree": {"cols": 2, "ids": ["a", "b"], "data": [[0.5, 1], [2, 3]]}}
SP_TOOLS = {
    "meta": {"header": "Classifier Training Analysis", "info": {"class_names": ["snare", "kick"]}},
    "dataset": DATA_SET,
    "labelset": LABEL_SET,
}


def read_documents(directory, *documents, **options):
    paths = [
        write_file(directory / f"{number}.json", document)
        for number, document in enumerate(documents)
    ]
    return read_examples(paths, **options)


def index_by_name(examples):
    rows = zip(examples.names, examples.points.tolist(), examples.classes, strict=True)
    return {name: (point, examples.labels[index]) for name, point, index in rows}


@pytest.mark.parametrize(
    "documents", [(DATA_SET, LABEL_SET), (LABEL_SET, DATA_SET), (KNN,), (SP_TOOLS,)]
)
def test_rows_and_labels_are_joined_by_id(tmp_path, documents):
    actual = index_by_name(read_documents(tmp_path, *documents))
    assert actual == {"id a": ([0.5, 1], "kick"), "id b": ([2, 3], "snare")}


def test_unmatched_ids_are_reported(tmp_path):
    messages = []
    partial = read_documents(
        tmp_path, DATA_SET, {"cols": 1, "data": {"b": ["snare"]}}, say=messages.append
    )
    assert index_by_name(partial) == {"id b": ([2, 3], "snare")}
    assert "ignored the ids 'a'" in messages[0]
    with pytest.raises(InputError, match=r"ids 'c' are not in the data set.*'a' have no label"):
        read_documents(tmp_path, DATA_SET, {"cols": 1, "data": {"b": ["snare"], "c": ["hat"]}})


def test_unfitted_model_is_reported_as_empty(tmp_path):
    unfitted = '{"labels":{"cols":1},"tree":{"cols":0,"rows":0,"ids":[],"data":null}}'
    with pytest.raises(InputError, match=r"0\.json: an empty FluCoMa model"):
        read_documents(tmp_path, unfitted)


def test_sp_tools_classes_keep_their_order(tmp_path):
    assert read_documents(tmp_path, SP_TOOLS).labels == ("snare", "kick")


def test_each_data_set_is_paired_with_its_label_set(tmp_path):
    hat_labels = {"cols": 1, "data": {"a": ["hat"], "b": ["hat"]}}
    examples = read_documents(tmp_path, DATA_SET, LABEL_SET, DATA_SET, hat_labels)
    assert [examples.labels[index] for index in examples.classes] == ["kick", "snare", "hat", "hat"]


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([DATA_SET], "data set, which has no labels.*`clusters`"),
        ([LABEL_SET], "label set, which has no features"),
        ([DATA_SET, DATA_SET, LABEL_SET], "2 FluCoMa data sets and 1 label set"),
        ([{"cols": 2}], "empty"),
        ([{"cols": 2, "data": {"a": [1]}}], "id 'a' is not a list of 2 numbers"),
        ([{"cols": 2, "data": {"a": [1, "2"]}}], "id 'a', column 2: '2' is not a number"),
        ([{"cols": 1, "data": {"a": [1], "b": [None]}}, LABEL_SET], "id b, column 1 is NaN"),
        (['{"cols": 1, "data": {"a": [1], "a": [2]}}'], "duplicate key 'a'"),
        ([{"mlp": {"layers": []}, "labels": {}}], "neural network, which stores no examples"),
        ([[[0, 1, 1, 1]]], "a tree's frames"),
        (['{"cols": 2,\n"data"'], "not valid JSON .line 2"),
    ],
)
def test_invalid_document_is_rejected_with_cause(tmp_path, documents, cause):
    with pytest.raises(InputError, match=cause):
        read_documents(tmp_path, *documents)


@settings(max_examples=300)
@given(mutate_json(SP_TOOLS, "a", "cols", "data") | mutate_json(KNN, "b", "ids", "data"))
def test_fuzzed_documents_are_rejected_or_read(tmp_path, document):
    with expect_success_or_input_error():
        assert len(read_documents(tmp_path, document, say=len))


@pytest.mark.needs("shared")
@pytest.mark.parametrize("name", ["snaretraining", "snaretrainingcomplete", "beatboxtraining"])
def test_real_sp_tools_classifiers_match_their_knn_models(tmp_path, name):
    document = json.loads((DATA_DIRECTORY / "sp-tools" / f"{name}.json").read_text())
    examples = read_examples(DATA_DIRECTORY / "sp-tools" / f"{name}.json")
    counts = document["meta"]["info"]["num_entries_per_class"]
    actual = zip(examples.labels, examples.counts.tolist(), strict=True)
    assert [(label, [count]) for label, count in actual] == list(counts.items())
    assert (examples.dimensions, examples.recipe["source"]) == (104, "SP-Tools")
    assert index_by_name(read_documents(tmp_path, document["classifier"])) == index_by_name(
        examples
    )


@pytest.mark.needs("shared")
def test_real_sp_tools_setup_file_is_identified():
    with pytest.raises(InputError, match="an SP-Tools setup file"):
        read_examples(DATA_DIRECTORY / "sp-tools" / "setup_beatboxing.json")


@pytest.mark.needs("shared")
def test_real_flucoma_sets():
    examples = read_examples((DATA_DIRECTORY / "flucoma").glob("01b-training-*.json"))
    assert (examples.labels, examples.counts.tolist()) == (("bass", "music-box"), [1008, 855])
    corpus = read_examples(DATA_DIRECTORY / "flucoma" / "flucoma_corpus.json", labelled=False)
    assert (corpus.points.shape, corpus.names[2]) == ((1086, 2), "id 10.000000")


def write_data_set(path, rows_by_id):
    return write_file(path, {"cols": len(next(iter(rows_by_id.values()))), "data": rows_by_id})


def test_integer_column_is_a_label_set_in_either_order(tmp_path):
    inputs = write_data_set(tmp_path / "in.json", {"a": [1, 2], "b": [3, 4], "c": [5, 6]})
    labels = write_data_set(tmp_path / "labels.json", {"c": [10], "b": [2], "a": [10]})
    for paths in [inputs, labels], [labels, inputs]:
        examples = read_examples(paths)
        assert (examples.labels, examples.classes.tolist()) == ((2, 10), [1, 0, 1])
        assert read_examples(paths, labelled=False).dimensions == 2
    assert read_examples([inputs, labels], targets=1).targets.tolist() == [[10], [2], [10]]


def test_output_data_set_gives_targets_by_id(tmp_path):
    inputs = write_data_set(tmp_path / "in.json", {"a": [1, 2], "b": [3, 4]})
    outputs = write_data_set(tmp_path / "out.json", {"b": [0.5, 7], "a": [0.25, 9]})
    for examples in read_examples([inputs, outputs]), read_examples(inputs, targets=str(outputs)):
        assert examples.targets.tolist() == [[0.25, 9], [0.5, 7]]
    examples = read_examples([inputs, outputs], targets=2, exclude=1)
    assert (examples.points.tolist(), examples.targets.tolist()) == ([[2], [4]], [[9], [7]])
