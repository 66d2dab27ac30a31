"""The comparison across configurations, and the files."""

import itertools
import unittest

from listing import Listing, additions, breaks
from main import closure, configurations

FEATURES = {"clock": [], "timers": ["clock"], "trace": []}


def crate(lines, features=FEATURES, released=None):
    """A listing in which each line is offered where its condition holds of what is on."""
    package = {"name": "subject", "features": features, "dependencies": []}
    listing = Listing()
    for platform in ("bare", "linux"):
        for name, asked in configurations({}, package, platform, released or Listing()).items():
            on = closure(package, asked)
            offered = [line for line, holds in lines.items() if holds(on | {platform})]
            listing.add(
                (platform, name), on, offered + [f"[feature] {f}: exists" for f in features]
            )
    return listing


def needs(*features):
    return lambda on: on >= set(features)


LINES = {"f: fn()": needs(), "now: fn()": needs("clock"), "log: fn()": needs("timers", "trace")}
RELEASED = Listing.parse(crate(LINES).text())


def compare(changed, features=FEATURES):
    current = crate(LINES | changed, features, RELEASED)
    return "\n".join(breaks(RELEASED, current)), additions(RELEASED, current)


class Comparison(unittest.TestCase):
    def test_no_change(self):
        self.assertEqual(compare({}), ("", ""))

    def test_an_addition_is_listed(self):
        self.assertEqual(compare({"g: fn()": needs("clock")}), ("", "g: fn()  // clock\n"))

    def test_a_line_offered_more_widely_is_an_addition(self):
        self.assertEqual(compare({"now: fn()": needs()}), ("", "now: fn()\n"))

    def test_a_change_shows_both_lines(self):
        found, _ = compare({"log: fn()": lambda on: False, "log: fn(u8)": needs("trace")})
        self.assertEqual(found, "- log: fn()\n+ log: fn(u8)\n    in bare: all; linux: all")

    def test_a_move_behind_another_feature(self):
        found, _ = compare({"now: fn()": needs("timers")})
        self.assertEqual(found, "- now: fn()\n    in bare: clock; linux: clock")

    def test_a_loss_on_one_platform(self):
        found, _ = compare({"log: fn()": needs("timers", "trace", "linux")})
        self.assertEqual(found, "- log: fn()\n    in bare: all")

    def test_a_feature_that_stops_turning_on_another(self):
        found, _ = compare({}, FEATURES | {"timers": []})
        self.assertEqual(found, "- now: fn()\n    in bare: timers; linux: timers")

    def test_a_removed_feature(self):
        found, _ = compare({}, {"clock": [], "timers": ["clock"]})
        self.assertIn("- [feature] trace: exists", found)

    def test_a_removed_crate(self):
        self.assertEqual(len(breaks(RELEASED, Listing())), len(RELEASED.lines))

    def test_a_new_feature_disturbs_nothing(self):
        found = compare({"g: fn()": needs("extra")}, FEATURES | {"extra": ["clock"]})
        self.assertEqual(found, ("", "[feature] extra: exists\ng: fn()  // extra\n"))

    def test_a_move_behind_a_new_feature(self):
        found, _ = compare(
            {"log: fn()": needs("timers", "trace", "extra")}, FEATURES | {"extra": []}
        )
        self.assertEqual(found, "- log: fn()\n    in bare: all; linux: all")

    def test_a_new_feature_that_takes_something_away(self):
        found, _ = compare({"f: fn()": lambda on: "extra" not in on}, FEATURES | {"extra": []})
        self.assertEqual(found, "- f: fn()\n    in bare: all+new; linux: all+new")

    def test_an_auto_trait_that_needs_more(self):
        old, new = (
            "S: impl Send for S<T> where T: Send",
            "S: impl Send for S<T> where T: Send; T: Sync",
        )
        self.assertEqual(len(breaks(crate({old: needs()}), crate({new: needs()}))), 1)
        self.assertEqual(breaks(crate({new: needs()}), crate({old: needs()})), [])


class Files(unittest.TestCase):
    def test_any_set_of_configurations_survives_a_file(self):
        listing = crate({})
        for size in range(1, len(listing.features) + 1):
            for offered in itertools.combinations(listing.features, size):
                listing.lines[f"f{len(listing.lines)}: fn()"] = set(offered)
        self.assertEqual(Listing.parse(listing.text()), listing)

    def test_a_tag_that_selects_nothing_is_refused(self):
        with self.assertRaises(ValueError):
            Listing.parse("# none on linux:\nf: fn()  // misspelt\n")
