"""Tests of which saved weights `init_from` keeps."""

import torch

from padless.tagging.run.init_from import without_stale_heads


def test_a_head_is_kept_if_its_input_widens_and_reset_if_it_narrows():
    narrow, wide = ({"head.linear.weight": torch.ones(3, width)} for width in (4, 8))
    assert without_stale_heads(narrow, wide) is narrow
    assert without_stale_heads(wide, narrow) == {}
