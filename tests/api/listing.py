"""A crate's API in all its configurations: as a file, and compared with the released one."""

import re
from dataclasses import dataclass, field

from items import AUTO_TRAITS

# Configurations that are not one feature alone.
NONE, ALL, EVERY = "none", "all", "all+new"
TAG = "  // "


@dataclass
class Listing:
    """A configuration is a pair of a platform and a name, such as ("bare", "sources")."""

    # The crate's own features that are on in each configuration.
    features: dict = field(default_factory=dict)
    # The configurations that offer each line.
    lines: dict = field(default_factory=dict)

    def add(self, configuration, features, lines):
        self.features[configuration] = frozenset(features)
        for line in lines:
            self.lines.setdefault(line, set()).add(configuration)

    def platforms(self):
        return sorted({platform for platform, _ in self.features})

    def on(self, platform):
        return {each for each in self.features if each[0] == platform}

    def above(self, least):
        """The configurations that have all the features of this one."""
        if least not in self.features:
            return set()
        return {each for each in self.on(least[0]) if self.features[each] >= self.features[least]}

    def select(self, platform, words):
        found = set()
        for word in words:
            exact = {(platform, word[1:])} & self.on(platform)
            least = platform, NONE if word == "any" else word
            found |= exact if word[0] == "=" else self.above(least)
        return found

    def describe(self, offered):
        """The fewest words that select these configurations, which are of one platform."""
        words, covered = [], set()
        order = lambda each: (
            len(self.features[each]),
            each[1] != NONE,
            each[1] in (ALL, EVERY),
            each,
        )
        for each in sorted(offered, key=order):
            if each not in covered:
                whole = self.above(each) <= offered
                words.append(("any" if each[1] == NONE else each[1]) if whole else "=" + each[1])
                covered |= self.above(each) if whole else {each}
        return sorted(words)

    def tag(self, offered):
        words = {each: self.describe(offered & self.on(each)) for each in self.platforms()}
        for common in words.values():
            tag = " ".join(common)
            if common and self.untag(tag) == offered:
                return tag
        return "; ".join(f"{platform}: {' '.join(own)}" for platform, own in words.items() if own)

    def untag(self, tag):
        found = set()
        for part in tag.split("; "):
            platform, _, words = part.rpartition(": ")
            for each in [platform] if platform else self.platforms():
                found |= self.select(each, words.split())
        return found

    def write(self, lines):
        tags = ((line, self.tag(self.lines[line])) for line in lines)
        return "".join(sorted(f"{line}{(TAG + tag) * (tag != 'any')}\n" for line, tag in tags))

    def text(self):
        rows = {}
        for (platform, name), features in sorted(self.features.items()):
            rows.setdefault((name, " ".join(sorted(features))), []).append(platform)
        head = (f"# {name} on {' '.join(on)}: {what}".rstrip() for (name, what), on in rows.items())
        return "".join(f"{row}\n" for row in sorted(head)) + self.write(self.lines)

    @classmethod
    def parse(cls, text):
        listing = cls()
        for row in text.splitlines():
            if head := re.fullmatch(r"# (\S+) on (.*):(.*)", row):
                for platform in head[2].split():
                    listing.add((platform, head[1]), head[3].split(), ())
            else:
                line, _, tag = row.partition(TAG)
                listing.lines[line] = listing.untag(tag or "any")
                if not listing.lines[line]:
                    raise ValueError(f"no configuration offers `{row}`")
        return listing


def path_of(line):
    return line.partition(": ")[0]


def serves(new, old):
    """Whether a program that relies on the old line is served by the new one, of the same path."""
    new, old = new.partition(": ")[2], old.partition(": ")[2]
    if new == old or new == f"const {old}":
        return True
    if old.startswith("implemented with ") and new.startswith("implemented with "):
        return {*re.findall(r"\w+", new)} <= {*re.findall(r"\w+", old)}
    # These follow from private fields, so they may come to hold more widely.
    if old.startswith("impl ") and old.split()[1] in AUTO_TRAITS:
        (new, _, needs), (old, _, needed) = new.partition(" where "), old.partition(" where ")
        return new == old and {*needs.split("; ")} - {""} <= {*needed.split("; ")}
    return False


def breaks(released, current):
    """A message for each released line that some configuration no longer offers."""
    by_path = {}
    for line in current.lines:
        by_path.setdefault(path_of(line), []).append(line)
    messages = []
    for old, offered in sorted(released.lines.items()):
        # Switching on the new features as well must take nothing away.
        wanted = offered | {(on, EVERY) for on, name in offered if name == ALL} & {
            *current.features
        }
        nearby = by_path.get(path_of(old), [])
        lost = wanted.difference(*(current.lines[new] for new in nearby if serves(new, old)))
        if lost:
            where = "; ".join(
                f"{platform}: {' '.join(sorted(name for on, name in lost if on == platform))}"
                for platform in sorted({platform for platform, _ in lost})
            )
            fresh = [
                new for new in nearby if new not in released.lines and current.lines[new] & lost
            ]
            rows = [f"- {old}", *(f"+ {new}" for new in sorted(fresh))]
            messages.append("\n".join([*rows, f"    in {where}"]))
    return messages


def additions(released, current):
    """The lines that are new, or are offered where the release would not lead one to expect."""
    new_configurations = current.features.keys() - released.features.keys()
    added = []
    for line, offered in current.lines.items():
        expected = released.lines.get(line, set())
        if expected:
            expected = expected | current.untag(released.tag(expected)) & new_configurations
        if offered - expected:
            added.append(line)
    return current.write(added)
