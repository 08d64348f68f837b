import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.detection.grouping import distinct, grouped, is_among, taken, where
from edge_agent.detection.traffic_counts import Timeline
from feature_extractor.compiled.layout import SECOND

FEW_NUMBERS = st.lists(st.integers(0, 5), max_size=6)


@given(FEW_NUMBERS, FEW_NUMBERS)
def test_the_quick_forms_agree_with_numpy(numbers, wanted):
    values, table = np.array(numbers, np.int64), np.arange(12).reshape(6, 2)
    assert distinct(values).tolist() == np.unique(values).tolist()
    assert is_among(values, wanted).tolist() == np.isin(values, wanted).tolist()
    assert where(values, values > 2).tolist() == values[values > 2].tolist()
    groups = [np.flatnonzero(values == value).tolist() for value in np.unique(values)]
    assert [group.tolist() for group in grouped(values)] == groups
    if numbers:
        assert taken(table, values).tolist() == table[values].tolist()


def test_places_that_only_begin_and_end_like_a_run_keep_their_order():
    assert taken(np.arange(4), np.array([0, 2, 1, 3])).tolist() == [0, 2, 1, 3]


@given(st.lists(st.lists(st.integers(0, 10**6), max_size=5), max_size=5))
def test_a_timeline_does_not_depend_on_batches(batches):
    in_parts, at_once = Timeline(), Timeline()
    for seconds in batches:
        in_parts.add(np.array(seconds, np.int64) * SECOND)
    times = np.array([second for seconds in batches for second in seconds], np.int64) * SECOND
    at_once.add(times)
    assert in_parts.slices() == at_once.slices()
    assert len(in_parts.slices()) <= 60
    assert sum(count for _, count in in_parts.slices()) == len(times)
