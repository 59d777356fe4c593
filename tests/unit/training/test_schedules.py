"""Tests of the learning rate schedules."""

import pytest

from padless.training import schedules


@pytest.mark.parametrize("schedule", [schedules.linear, schedules.cosine])
def test_a_schedule_rises_during_warmup_and_then_falls_to_zero(schedule):
    factors = [schedule(progress, warmup=0.2) for progress in (0, 0.1, 0.2, 0.6, 1)]
    assert factors == pytest.approx([0, 0.5, 1, 0.5, 0])
