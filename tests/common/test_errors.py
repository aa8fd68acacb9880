import pickle

import pytest

from planetree_rt.common.errors import ParameterError, prefix_errors


def test_parameter_names_survive_prefix_and_pickling():
    with pytest.raises(ParameterError) as raised, prefix_errors("a.csv"):
        raise ParameterError("column `x` is too deep. Lower `max_depth`.", "max_depth")
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error) == "a.csv: column `x` is too deep. Lower `max_depth`."
    assert error.format_with_options() == "a.csv: column `x` is too deep. Lower --max-depth."
