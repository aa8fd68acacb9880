import numpy as np
import pytest

import planetree_rt as pt
from planetree_trainer.regression.learn import learn_regression
from tests.support.command import run_planetree
from tests.support.supercollider import quote_path, start_sclang

pytestmark = pytest.mark.needs("sclang")


@pytest.mark.parametrize(
    ("dimensions", "names"), [(1, ["level"]), (40, ['a".postln;\\', "é", "c"])]
)
def test_exported_source_computes_the_same_values(tmp_path, dimensions, names):
    random = np.random.default_rng(0)
    points = random.normal(100, 5, (80, dimensions))
    targets = 1000 * np.sin(points @ random.normal(0, 0.1, (dimensions, len(names))))
    model = learn_regression(pt.Examples.from_targets(points, targets, target_names=tuple(names)))
    model.save(tmp_path / "m.ptree")
    run_planetree("export", tmp_path / "m.ptree", tmp_path / "m.scd")
    queries = np.vstack([points[:3].round(), np.zeros(dimensions)]).astype(int)
    with start_sclang(include=()) as lang:
        lang.run(f"f = {quote_path(tmp_path / 'm.scd')}.load; nil")
        values = [lang.evaluate(f"f.(#{query})") for query in queries.tolist()]
        name_bytes = lang.evaluate("~treeoutputs.collect { |name| name.ascii.collect(_ & 255) }")
    assert np.array(values) == pytest.approx(model.predict(queries), abs=0.02)
    assert [bytes(each).decode() for each in name_bytes] == names
