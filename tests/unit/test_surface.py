import surface


def test_the_public_names_flags_and_routes_are_those_listed():
    """If the change is meant, and breaks no program of a release, run scripts/surface."""
    assert surface.listing().splitlines() == surface.LISTED.read_text().splitlines()


def test_everything_public_has_a_type():
    assert [line for line in surface.Names().lines() if surface.UNTYPED in line] == []
