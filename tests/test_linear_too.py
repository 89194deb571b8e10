"""One stream that gives both the default and the linear output."""

import numpy as np
import pytest
from rendering import render, ring

import barnowl


@pytest.mark.parametrize("options", [{}, {"all_channels": True}])
def test_both_outputs_are_those_of_two_streams(options):
    scene = render(ring(4), (40, -100), duration_s=1.0)

    def pieces(**more):
        stream = barnowl.Stream(scene.array, scene.rate, **options, **more)
        return [source for update in stream.push(scene.audio) + stream.flush() for source in update.sources]

    both = pieces(linear_too=True)
    assert {source.id for source in both} == {1, 2}
    for source, best, linear in zip(both, pieces(), pieces(filter="mvdr"), strict=True):
        np.testing.assert_array_equal(source.audio, best.audio)
        np.testing.assert_array_equal(source.linear_audio, linear.audio[:, 0] if options else linear.audio)
        assert best.linear_audio is None


@pytest.mark.parametrize("options", [{"audio": False}, {"method": "music-cgmm"}])
def test_it_is_refused_where_there_is_no_such_output(options):
    with pytest.raises(barnowl.InputError, match="linear_too needs"):
        barnowl.Stream(barnowl.Array.from_positions(ring(4)), 16_000, linear_too=True, **options)
