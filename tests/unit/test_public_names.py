"""The names that the `padless` package exports."""

import padless


def test_every_public_name_exists():
    assert [getattr(padless, name).__name__ for name in padless.__all__] == padless.__all__
