"""Lists each publishable crate in each configuration, and checks docs/api. `.ci/api` runs it."""

import difflib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from items import Crate
from listing import ALL, EVERY, NONE, Listing, additions, breaks, path_of

RELEASED, ADDED, BUILD = Path("docs/api/released"), Path("docs/api/added"), Path("target/api")
# Signatures, impls and auto traits can all differ where there is no OS.
TARGETS = {"linux": "x86_64-unknown-linux-gnu", "bare": "thumbv7m-none-eabi"}
# This crate needs an OS, and so does whatever depends on it.
STD = "postlude-std"


def closure(package, features):
    """These features, with every feature and `dep:` of the same package that they turn on."""
    found = set(features)
    for feature in features:
        found |= closure(package, package["features"].get(feature, ()))
    return found


def needs_os(packages, package, features):
    on = closure(package, features)
    return package["name"] == STD or any(
        needs_os(packages, packages[dep["name"]], dep["features"])
        for dep in package["dependencies"]
        if dep["name"] in packages and not dep["kind"]
        if not dep["optional"] or f"dep:{dep['name']}" in on
    )


def configurations(packages, package, platform, released):
    """Maps each configuration's name to the features that it asks for."""
    usable = lambda features: platform != "bare" or not needs_os(packages, package, features)
    if not usable(()):
        return {}
    features = {feature for feature in package["features"] if usable([feature])}
    if clash := features & {NONE, ALL, "any"}:
        sys.exit(f"{package['name']}: the listings have another use for the name {clash.pop()}")
    found = {NONE: set()} | {feature: {feature} for feature in sorted(features)}
    # `all` goes on meaning the released features, or an item could move behind a new one unseen.
    old = (
        features & released.features.get((platform, ALL), set()) if released.features else features
    )
    if old:
        found[ALL] = old
    if features != old:
        found[EVERY] = features
    return found


class Platform:
    """Runs rustdoc for one target, once for each crate and set of features."""

    def __init__(self, name, packages, released):
        self.name, self.packages, self.released = name, packages, released
        self.documented = {}

    def own_features(self, name, features):
        package = self.packages[name]
        return frozenset(closure(package, features) & package["features"].keys())

    def document(self, name, features):
        """The crate, and the features that are on in each crate of the workspace that it uses."""
        key = name, self.own_features(name, features)
        if key not in self.documented:
            self.documented[key] = self.rustdoc(*key)
        return self.documented[key]

    def rustdoc(self, name, features):
        # A folder for each platform, as cargo would make them take turns in one.
        target, build = TARGETS[self.name], BUILD / self.name
        output = build / target / "doc" / f"{name.replace('-', '_')}.json"
        # Every set of features writes this file, and cargo could take another's for up to date.
        output.unlink(missing_ok=True)
        command = ["cargo", "rustdoc", "--quiet", "--locked", "--lib", "--package", name]
        command += ["--no-default-features", "--features", ",".join(sorted(features))]
        command += ["--target", target, "--target-dir", str(build)]
        command += ["--message-format", "json-render-diagnostics"]
        command += ["-Zunstable-options", "--output-format", "json", "--", "--cap-lints", "allow"]
        settings = {
            "RUSTC_BOOTSTRAP": "1",
            "CARGO_INCREMENTAL": "0",
            "CARGO_PROFILE_DEV_DEBUG": "0",
        }
        cargo = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        if cargo.returncode:
            sys.exit(f"{cargo.stderr}this failed: {' '.join(command)}")

        names = {package["id"]: other for other, package in self.packages.items()}
        enabled = {
            names[message["package_id"]]: message["features"]
            for message in map(json.loads, cargo.stdout.splitlines())
            if message["reason"] == "compiler-artifact" and message["package_id"] in names
        }

        def dependency(module):
            other = module.replace("_", "-")
            return self.document(other, enabled[other])[0] if other in enabled else None

        declared = {path_of(line) for line in self.released[name].lines if ": use " not in line}
        return Crate(json.loads(output.read_text()), dependency, declared), enabled

    def list(self):
        found = []
        for name, package in self.packages.items():
            wanted = configurations(self.packages, package, self.name, self.released[name])
            for label, features in wanted.items():
                crate, enabled = self.document(name, features)
                own = self.own_features(name, features)
                lines = crate.lines() | {
                    f"[feature] {each}: exists" for each in package["features"]
                }
                # No feature alone shows what `crate?/feature` does, so it is listed as written.
                weak = {each for each in closure(package, features) if "?/" in each}
                lines |= {f"[feature] {each}: on" for each in own | weak}
                for other in enabled.keys() - {name}:
                    lines |= {f"[feature] {other}/{each}: on" for each in enabled[other]}
                found.append((name, (self.name, label), own, lines))
        return found


def read(folder):
    return {file.stem: file.read_text() for file in folder.glob("*.txt")}


def write(folder, texts):
    folder.mkdir(parents=True, exist_ok=True)
    for file in folder.glob("*.txt"):
        file.unlink()
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text)


def main(update):
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"])
    packages = {p["name"]: p for p in json.loads(metadata)["packages"] if p["publish"] != []}
    frozen = read(RELEASED)
    names = sorted({*packages, *frozen})
    released = {name: Listing.parse(frozen.get(name, "")) for name in names}

    current = {name: Listing() for name in names}
    with ThreadPoolExecutor() as threads:
        for found in threads.map(lambda name: Platform(name, packages, released).list(), TARGETS):
            for name, *configuration in found:
                current[name].add(*configuration)
    write(BUILD / "listings", {name: current[name].text() for name in packages})
    if not frozen:
        sys.exit(
            f"There are no listings in {RELEASED}. Those of this tree are in {BUILD}/listings."
        )

    broken = [(name, text) for name in names for text in breaks(released[name], current[name])]
    for name, text in broken:
        print(f"{name}:\n{text}", file=sys.stderr)
    if broken:
        sys.exit(f"Lines of the released API that have gone or changed: {len(broken)}")

    added = {name: text for name in names if (text := additions(released[name], current[name]))}
    if update:
        write(ADDED, added)
    recorded = read(ADDED)
    if recorded != added:
        for name in sorted({*recorded, *added}):
            old, new = (texts.get(name, "").splitlines(True) for texts in (recorded, added))
            sys.stderr.writelines(difflib.unified_diff(old, new, f"{ADDED}/{name}.txt", "now", n=0))
        sys.exit(f"{ADDED} is out of date. If the change is meant, run .ci/api --update")

    kept = sum(len(listing.lines) for listing in released.values())
    gained = sum(text.count("\n") for text in added.values())
    checked = sum(len(listing.features) for listing in current.values())
    print(f"{kept} released lines hold and {gained} are added, in {checked} configurations")


if __name__ == "__main__":
    main(update=sys.argv[1:] == ["--update"])
