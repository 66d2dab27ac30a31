"""Which changes to a crate's source are breaks. Each case runs rustdoc on both versions."""

import functools
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from items import Crate
from listing import Listing, breaks, path_of


@functools.cache
def document(source, name="subject", dependency=None):
    with tempfile.TemporaryDirectory() as folder:

        def run(tool, name, source, *options):
            command = [tool, "-", "--crate-name", name, "--crate-type=lib", "--edition=2024"]
            command += ["--cap-lints=allow", "--out-dir", folder, *options]
            environment = os.environ | {"RUSTC_BOOTSTRAP": "1"}
            subprocess.run(command, input=source, text=True, env=environment, check=True)

        options = ["-Zunstable-options", "--output-format=json"]
        if dependency:
            run("rustc", "inner", dependency, "--emit=metadata")
            options.append(f"--extern=inner={folder}/libinner.rmeta")
        run("rustdoc", name, source, *options)
        return json.loads(Path(folder, f"{name}.json").read_text())


def listing(source, inner=None, released=()):
    dependency = lambda name: Crate(document(inner, name)) if name == "inner" else None
    crate = Crate(document(source, dependency=inner), dependency, released)
    found = Listing()
    found.add(("linux", "none"), (), crate.lines())
    return found


def broken(old, new, old_inner=None, new_inner=None):
    """The paths of the lines that `new` breaks."""
    old = listing(old, old_inner)
    new = listing(new, new_inner, {path_of(line) for line in old.lines if ": use " not in line})
    return {path_of(message.removeprefix("- ")) for message in breaks(old, new)}


def changes(*cases):
    """The old and the new source, from lines in which `[[old|new]]` marks what differs."""
    sources = ["", ""]
    for index, part in enumerate("\n".join(cases).replace("]]", "[[").split("[[")):
        for side, text in enumerate(part.split("|") if index % 2 else [part, part]):
            sources[side] += text
    return sources


class Items(unittest.TestCase):
    def test_the_arrangement_of_the_source_does_not_show(self):
        old = """
            mod a {
                pub struct S<'q, M>(&'q M);
                impl<'q, M: Send + Clone> S<'q, M> {
                    pub fn get<'r, R>(&self, one: &'r R) -> &'r R { one }
                    pub fn new(m: &'q M) -> S<'q, M> { S(m) }
                }
                mod sealed { pub trait Sealed {} }
                pub trait T: sealed::Sealed {}
            }
            pub use a::{S, T};
            pub fn f(s: S<'_, u8>) {}"""
        new = """
            mod b { pub mod c { pub struct S<'z, X> { pub(crate) x: &'z X } } }
            mod d {
                impl<Y: Clone> crate::S<'_, Y> {
                    #[inline] pub fn get<'k, K>(&self, two: &'k K) -> &'k K where Y: Send { two }
                }
                impl<'y, Y> crate::S<'y, Y> where Y: Clone, Y: Send {
                    pub fn new(x: &'y Y) -> Self { Self { x } }
                }
                pub trait Closed {}
            }
            pub use b::c::*;
            pub trait T: d::Closed {}
            pub fn f(_: b::c::S<'_, u8>) {}"""
        self.assertEqual(listing(old).text(), listing(new).text())
        self.assertIn("S::get: fn<'a, U>(&self, &'a U) -> &'a U in S<'_, T>", listing(new).text())

    def test_breaks(self):
        cases = {
            "Gone::f": "pub struct Gone; impl Gone { [[pub|]] fn f() {} }",
            "Bound::f": "pub struct Bound<T>(T); impl<T[[|: Send]]> Bound<T> { pub fn f() {} }",
            "Only::f": "pub struct Only<T>(T); impl Only<[[u8|u16]]> { pub fn f() {} }",
            "argument": "pub fn argument(_: [[u8|u16]]) {}",
            "order": "pub fn order<[[A, B|B, A]]>(_: A, _: B) {}",
            "constant": "pub [[const|]] fn constant() {}",
            "safe": "pub [[|unsafe]] fn safe() {}",
            "error": "pub fn error(_: std::[[io|fmt]]::Error) {}",
            "opaque": "pub fn opaque() -> impl Sized [[+ Send|]] {}",
            "Sent": "pub struct Sent([[u8|*const u8]]);",
            "Unwound": "pub struct Unwound([[u8|&'static mut u8]]);",
            "Derived": "[[#[derive(Clone)] |]] pub struct Derived;",
            "Laid": "[[#[repr(C)] |]] pub struct Laid(u8);",
            "Required": "pub trait Required { [[|fn f(&self);]] }",
            "Defaulted": "pub trait Defaulted { fn f(&self) [[{}|;]] }",
            "Typed": "pub trait Typed: Sized { [[|type A;]] }",
            "Super": "pub trait Super[[|: Send]] {}",
            "Dyn": "pub trait Dyn { [[|fn f<T>(&self) {}]] }",
            "Seal": "mod l { pub trait S {} } pub trait Seal[[|: l::S]] {}",
            "Variants": "pub enum Variants { A, [[|B]] }",
            "Closed": "[[|#[non_exhaustive] ]] pub enum Closed { A }",
            "Cast::A": "#[non_exhaustive] pub enum Cast { [[|B,]] A }",
            "Inside::A": "#[non_exhaustive] pub enum Inside { A { a: u8, [[|b: u8]] } }",
            "Fields": "pub struct Fields { pub a: u8, [[|pub b: u8]] }",
            "Hidden": "pub struct Hidden { pub a: u8, [[|b: u8]] }",
            "Tuple": "pub struct Tuple(pub u8, [[|pub u8]]);",
            "m": "#[macro_export] macro_rules! m { ($a:[[expr|ident]]) => {} }",
        }
        self.assertEqual(broken(*changes(*cases.values())), set(cases))

    def test_additions_that_break_nothing(self):
        old, new = changes(
            "pub struct Method; impl Method { [[|pub fn f() {}]] }",
            "pub [[|const]] fn constant() {}",
            "pub trait Provided { [[|fn f(&self) {}]] }",
            "pub trait Defaulted { fn f(&self) [[;|{}]] }",
            "mod s { pub trait S {} } pub trait Sealed: s::S { [[|fn f(&self);]] }",
            "#[non_exhaustive] pub enum Open { A, [[|B]] }",
            "#[non_exhaustive] pub struct Fields { pub a: u8, [[|pub b: u8]] }",
            "pub struct Private { pub a: u8, b: u8, [[|pub c: u8]] }",
            "pub struct Sent([[*const u8|u8]]);",
            "pub struct Wider<T>([[T|fn(T)]]);",
            "pub mod deep { pub struct Alias; pub fn f(_: Alias) {} } [[|pub use deep::Alias;]]",
        )
        self.assertEqual(broken(old, new), set())

    def test_globs_are_followed_into_other_crates(self):
        facade = changes(
            "pub use inner::*; [[|pub struct Shadowed;]]",
            "pub mod both { pub use inner::a::*; pub use inner::b::*; }",
        )
        inner = changes(
            "pub struct Kept; pub struct Shadowed; [[pub struct Gone;|]]",
            "pub mod a { pub struct Clash; } pub mod b { [[|pub struct Clash;]] }",
        )
        self.assertEqual(broken(*facade, *inner), {"Gone", "Shadowed", "both::Clash"})
