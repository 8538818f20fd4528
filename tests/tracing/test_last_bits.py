"""Results that a compiler could get right but for their last bits."""

import pytest
from small_envs import assert_agrees, small_env

from toddle.tracing.errors import Untraceable


@pytest.mark.parametrize("kept", ["b.T", "b.reshape(2, 2, 3).transpose(1, 2, 0)", "b.T if a else b.T.copy()"])
def test_a_kept_array_sums_in_the_order_of_its_memory(kept):
    step = f"""
total = self.b.sum()
b = np.array([[1e17, 1, -1e17, 3], [5, 1e17, 7, 9], [-1e17, 11, 13, 15]]) * t
self.b = {kept}
return total"""
    assert_agrees(small_env(step, "self.b = np.zeros((4, 3))"))


@pytest.mark.parametrize("tie", ["2**53 + t > 2.0**53", "2**53 + 1 == 2.0**53 * t", "t * 1e17 < 10**17 + t"])
def test_an_int_that_rounds_to_the_float_beside_it_is_refused(tie):
    with pytest.raises(Untraceable, match="too large to be compared with a float"):
        assert_agrees(small_env(f"return {tie}"))


@pytest.mark.parametrize("clear", ["2**60 + t > 0.5 * t", "np.int64(2**53 + t) > 2.0**53", "t == 1.0 * a"])
def test_other_comparisons_of_whole_numbers_with_floats_agree(clear):
    assert_agrees(small_env(f"return {clear}"))
