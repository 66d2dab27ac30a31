"""Turns rustdoc's JSON into lines of the form `PATH: WHAT`, one for each thing a program can use.

A line stands alone, and says nothing of how the source is arranged: see docs/api/README.md.
"""

import re

FORMAT_VERSION = 57
AUTO_TRAITS = {"Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe"}
UNSTABLE_TRAITS = {"Freeze", "UnsafeUnpin", "StructuralPartialEq", "TrivialClone"}
# Modules of the standard library whose names are clear by themselves.
FAMILIAR = set("boxed clone cmp convert default marker ops option panic result string vec".split())
NAMES = {"lifetime": ["'" + c for c in "abcdefgh"], "type": "TUVWXYZABC", "const": "NMLKJI"}
# An impl may name a lifetime or not, which must not shift the names of a method's own.
IMPL_NAMES = NAMES | {"lifetime": ["'" + c for c in "stuvwxyz"]}
NAMESPACES = {"function": "value", "constant": "value", "static": "value", "macro": "macro"}
PRIVATE = "{private}"


def variant(value):
    """The tag and content of an enum, as serde writes it."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def angled(parts):
    return f"<{', '.join(parts)}>" if parts else ""


def parameters_in(value):
    """The generic parameters and lifetimes that a piece of JSON mentions, in order."""
    if isinstance(value, list):
        for part in value:
            yield from parameters_in(part)
    elif isinstance(value, dict):
        for key, part in value.items():
            if key in ("generic", "lifetime", "expr", "len") and isinstance(part, str):
                yield from re.findall(r"'?\w+", part)
            else:
                yield from parameters_in(part)


class Crate:
    """One crate in one configuration.

    `dependency(name)` gives another crate of the workspace as this one sees it, or None. An item
    with several paths goes by one that is in `released`, so that a new alias renames nothing.
    """

    def __init__(self, json, dependency=lambda name: None, released=()):
        if json["format_version"] != FORMAT_VERSION:
            raise ValueError(f"rustdoc wrote format {json['format_version']}, not {FORMAT_VERSION}")
        self.index = {int(id): item for id, item in json["index"].items()}
        self.paths = {int(id): summary for id, summary in json["paths"].items()}
        self.root = json["root"]
        self.name = self.index[self.root]["name"]
        self.dependency = dependency
        self.exports = list(self.walk(self.root, "", ()))
        self.names = {}
        order = lambda export: (export[0] not in released, export[0].count("::"), export[0])
        for path, crate, id in sorted(self.exports, key=order):
            if crate is self and self.is_local(id):
                self.names.setdefault(id, path)

    def is_local(self, id):
        return (self.index.get(id) or self.paths.get(id, {})).get("crate_id", 0) == 0

    def kind(self, id):
        return variant(self.index[id]["inner"])[0] if self.is_local(id) else self.paths[id]["kind"]

    def module(self, id):
        """The crate and id that hold a module's contents, or None for a third party's."""
        if self.is_local(id):
            return self, id
        name, *path = self.paths[id]["path"]
        if crate := self.dependency(name):
            ids = (id for id, summary in crate.paths.items() if summary["path"] == [name, *path])
            return crate, next(id for id in ids if crate.kind(id) == "module")
        return None

    def scope(self, module, visiting=()):
        """Maps (name, namespace) to (crate, id) for a module, resolving globs as rustc does."""
        explicit, globbed = {}, {}
        for id in self.index[module]["inner"]["module"]["items"]:
            kind, use = variant(self.index[id]["inner"])
            name, target = (
                (use["name"], use["id"]) if kind == "use" else (self.index[id]["name"], id)
            )
            if kind == "impl" or target not in self.index and target not in self.paths:
                continue
            if kind != "use" or not use["is_glob"]:
                explicit[name, NAMESPACES.get(self.kind(target), "type")] = self, target
            elif self.kind(target) != "module" or not (source := self.module(target)):
                explicit[f"*{self.full_name(target)}", "type"] = self, target
            elif source not in visiting:
                for key, (crate, item) in source[0].scope(source[1], (*visiting, source)).items():
                    identity = tuple(crate.paths[item]["path"]) if item in crate.paths else item
                    globbed.setdefault(key, {})[identity] = crate, item
        clear = {key: [*found.values()][0] for key, found in globbed.items() if len(found) == 1}
        return clear | explicit

    def walk(self, module, prefix, visiting):
        for (name, _), (crate, id) in self.scope(module).items():
            yield prefix + name, crate, id
            is_crate = len(crate.paths.get(id, {}).get("path", ())) == 1
            if crate.kind(id) == "module" and not is_crate:
                if (source := crate.module(id)) and source not in visiting:
                    yield from source[0].walk(source[1], f"{prefix}{name}::", (*visiting, source))

    def full_name(self, id):
        """An item's crate and name, without the modules between, which may be private."""
        if self.is_local(id):
            return f"{self.name}::{self.index[id]['name']}"
        path = self.paths[id]["path"]
        if path[0] in ("core", "alloc", "std") and len(path) > 2:
            return path[-1] if path[1] in FAMILIAR else f"{path[1]}::{path[-1]}"
        return "::".join([path[0], *path[1:][-1:]])

    def name_of(self, id):
        if id in self.names:
            return self.names[id]
        return PRIVATE if self.is_local(id) else self.full_name(id)

    def lines(self):
        lines = set()
        for path, crate, id in self.exports:
            if crate.kind(id) == "module" and len(crate.paths.get(id, {}).get("path", ())) != 1:
                lines.add(f"{path}: mod")
            elif crate is not self or not self.is_local(id):
                lines.add(f"{path}: use {crate.full_name(id)}")
            elif path != self.names[id]:
                lines.add(f"{path}: use {self.names[id]}")
            else:
                lines.update(self.item(path, self.index[id]))
        for item in self.index.values():
            if "impl" in item["inner"]:
                lines.update(self.impl(item["inner"]["impl"]))
        return lines

    def item(self, path, item, outer=None):
        kind, inner = variant(item["inner"])
        scope = Scope(self, outer)
        if kind == "function":
            header = inner["header"]
            generics = scope.declare(inner["generics"])
            const = "const " if header["is_const"] else ""
            what = f"{const}{qualifiers(header)}fn{generics}{scope.signature(inner['sig'])}"
        elif kind in ("constant", "assoc_const"):
            what = f"const {scope.type(inner['type'])}"
        elif kind == "static":
            what = f"static {'mut ' * inner['is_mutable']}{scope.type(inner['type'])}"
        elif kind in ("type_alias", "assoc_type"):
            what = "type" + scope.declare(inner["generics"])
            if inner.get("bounds"):
                what += f": {scope.bounds(inner['bounds'])}"
            if inner["type"]:
                what += f" = {scope.type(inner['type'])}"
        elif kind == "macro":
            for rule in re.findall(r"(?s)([(\[{].*?) => \{ \.\.\. \}", inner.partition("{")[2]):
                yield f"{path}: macro " + re.sub(r"\$\w+:", "$_:", " ".join(rule.split()))
            return
        elif kind in ("struct", "enum", "union"):
            what = kind + scope.declare(inner["generics"])
            yield from self.representation(path, item)
            if kind == "enum":
                yield from self.variants(path, item, scope)
            elif shape := (yield from self.fields(path, item, scope)):
                yield f"{path}: exhaustive {shape}"
        elif kind == "trait":
            what = "unsafe " * inner["is_unsafe"] + "trait" + scope.declare(inner["generics"])
            scope.require("Self", inner["bounds"])
            yield from self.members(path, inner, scope)
        else:
            raise ValueError(f"{path} is a {kind}, which there is no way to list yet")
        yield scope.finish(path, what)

    def representation(self, path, item):
        for kind, repr in map(variant, item["attrs"]):
            if kind == "repr":
                parts = [
                    f"{key}={value}" for key, value in repr.items() if value and value != "rust"
                ]
                yield from (f"{path}: repr {part}" for part in parts)

    def fields(self, path, item, scope):
        """Yields a line for each field. Returns the shape, if a program can spell all of it out."""
        inner = variant(item["inner"])[1]
        shape, content = variant(inner["kind"]) if "kind" in inner else ("union", inner)
        if shape == "tuple":
            ids, hidden = content, None in content
        else:
            ids, hidden = (
                (content["fields"], content["has_stripped_fields"]) if content else ([], False)
            )
        fields = [self.index[id] for id in ids if id is not None]
        for field in fields:
            yield f"{path}::{field['name']}: field {scope.type(field['inner']['struct_field'])}"
        if hidden or "non_exhaustive" in item["attrs"]:
            return None
        names = ", ".join(sorted(field["name"] for field in fields))
        return f"({names})" if shape == "tuple" else f"{{{names}}}" if content else "unit"

    def variants(self, path, item, scope):
        enum = item["inner"]["enum"]
        variants = [self.index[id] for id in enum["variants"]]
        # `as` shows the numbers of such an enum, even if it is not exhaustive.
        castable = all(each["inner"]["variant"]["kind"] == "plain" for each in variants)
        number = -1
        for each in variants:
            given = each["inner"]["variant"]["discriminant"]
            number = int(given["value"]) if given else number + 1
            shape = yield from self.fields(f"{path}::{each['name']}", each, scope)
            yield f"{path}::{each['name']}: variant {shape or '{..}'}" + f" = {number}" * castable
        if not enum["has_stripped_variants"] and "non_exhaustive" not in item["attrs"]:
            yield f"{path}: exhaustive {{{', '.join(sorted(each['name'] for each in variants))}}}"

    def members(self, path, trait, scope):
        required = []
        for member in map(self.index.get, trait["items"]):
            kind, inner = variant(member["inner"])
            default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]
            if not inner[default]:
                required.append(member["name"])
            yield from self.item(f"{path}::{member['name']}", member, scope)
        if not self.is_sealed(trait):
            yield f"{path}: implemented with {{{', '.join(sorted(required))}}}"
        if trait["is_dyn_compatible"]:
            yield f"{path}: dyn compatible"

    def is_sealed(self, trait):
        """Whether it has a supertrait that other crates cannot name, and so cannot implement."""
        bounds = (bound["trait_bound"] for bound in trait["bounds"] if "trait_bound" in bound)
        return any(self.name_of(bound["trait"]["id"]) == PRIVATE for bound in bounds)

    def impl(self, impl):
        trait = impl["trait"]
        if impl["blanket_impl"] or impl["is_negative"]:
            return
        ids = [id for id in ids_in([impl["for"], trait]) if self.is_local(id)]
        if not ids or any(id not in self.names for id in ids):
            return
        if trait and self.name_of(trait["id"]) in UNSTABLE_TRAITS:
            return
        owner = self.name_of(ids[0])
        scope = Scope(self)
        scope.declare(impl["generics"], order=[*parameters_in([impl["for"], trait])])
        target = scope.type(impl["for"])
        header = f"{scope.path(trait)} for {target}" if trait else target
        members = [self.index[id] for id in impl["items"] if id in self.index]
        scope.self_type = target
        if trait:
            # The trait says what methods there are, so only the types are news.
            types = sorted(
                f"{member['name']} = {scope.type(member['inner']['assoc_type']['type'])}"
                for member in members
                if "assoc_type" in member["inner"]
            )
            yield scope.finish(owner, f"impl {header}" + f" {{{', '.join(types)}}}" * bool(types))
        else:
            scope.context = f" in {target}" * (target != owner)
            for member in members:
                yield from self.item(f"{owner}::{member['name']}", member, scope)


def ids_in(value):
    if isinstance(value, dict) and "id" in value:
        yield value["id"]
    if isinstance(value, (dict, list)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from ids_in(part)


def qualifiers(header):
    abi = variant(header["abi"])[0]
    extern = f'extern "{abi}" ' * (abi != "Rust")
    return "async " * header["is_async"] + "unsafe " * header["is_unsafe"] + extern


class Scope:
    """Writes types, with generic parameters named by position and their bounds gathered."""

    def __init__(self, crate, outer=None):
        self.crate = crate
        self.names = dict(outer.names) if outer else {}
        self.self_type = outer and outer.self_type
        self.context = outer.context if outer else ""
        # A trait's line has its bounds. An inherent impl has no line, so its members have them.
        self.predicates = set(outer.predicates) if self.self_type else set()
        self.implicit = list(outer.implicit) if outer else []

    def declare(self, generics, order=None):
        """Brings parameters into scope, and returns their list. An impl's come in `order`."""
        params = [
            p for p in generics["params"] if not p["kind"].get("type", {}).get("is_synthetic")
        ]
        if order is not None:
            params.sort(key=lambda param: [*order, param["name"]].index(param["name"]))
        names = NAMES if order is None else IMPL_NAMES
        for param in params:
            free = (n for n in names[variant(param["kind"])[0]] if n not in self.names.values())
            self.names[param["name"]] = next(free)
        declared = []
        for param in params:
            name = self.names[param["name"]]
            kind, inner = variant(param["kind"])
            if kind == "lifetime":
                self.outlives(name, inner["outlives"])
                self.implicit += [name] * (order is not None)
            elif kind == "type":
                self.require(name, inner["bounds"])
                name += f" = {self.type(inner['default'])}" if inner["default"] else ""
            else:
                name = f"const {name}: {self.type(inner['type'])}"
                name += f" = {self.text(inner['default'])}" if inner["default"] else ""
            declared.append(name)
        for kind, inner in map(variant, generics["where_predicates"]):
            if kind == "lifetime_predicate":
                self.outlives(self.text(inner["lifetime"]), inner["outlives"])
            elif kind == "eq_predicate":
                self.predicates.add(f"{self.type(inner['lhs'])} = {self.term(inner['rhs'])}")
            # A derive may bound the type of a private field, which is no condition on the user.
            elif {"Self", *self.names} & {*parameters_in(inner)}:
                binder = self.binder(inner["generic_params"])
                self.require(binder + self.type(inner["type"]), inner["bounds"])
        return angled(declared)

    def outlives(self, name, lifetimes):
        self.predicates.update(f"{name}: {self.text(lifetime)}" for lifetime in lifetimes)

    def require(self, subject, bounds):
        self.predicates.update(f"{subject}: {self.bound(bound)}" for bound in bounds)

    def finish(self, path, what):
        where = f" where {'; '.join(sorted(self.predicates))}" if self.predicates else ""
        line = f"{path}: {what}{self.context}{where}"
        for lifetime in self.implicit:
            if len(re.findall(rf"{lifetime}\b", line)) == 1:
                line = re.sub(rf"{lifetime}\b", "'_", line)
        return line.replace("&'_ ", "&")

    def text(self, text):
        return re.sub(r"'?\w+", lambda word: self.names.get(word[0], word[0]), text)

    def binder(self, params):
        return f"for{angled([self.text(param['name']) for param in params])} " * bool(params)

    def bound(self, bound):
        kind, inner = variant(bound)
        if kind == "outlives":
            return self.text(inner)
        if kind == "use":
            return f"use<{', '.join(sorted(self.text(variant(arg)[1]) for arg in inner))}>"
        maybe = "?" * (inner.get("modifier") == "maybe")
        return self.binder(inner["generic_params"]) + maybe + self.path(inner["trait"])

    def bounds(self, bounds):
        return " + ".join(sorted(map(self.bound, bounds)))

    def path(self, path):
        return self.crate.name_of(path["id"]) + self.arguments(path["args"])

    def term(self, term):
        kind, inner = variant(term)
        if kind == "type":
            return self.type(inner)
        if kind == "lifetime":
            return self.text(inner)
        return "_" if kind == "infer" else self.text(inner["value"] or inner["expr"])

    def arguments(self, arguments):
        if not arguments:
            return ""
        kind, inner = variant(arguments)
        if kind == "parenthesized":
            return f"({', '.join(map(self.type, inner['inputs']))}){self.output(inner['output'])}"
        constraints = []
        for each in inner["constraints"]:
            kind, binding = variant(each["binding"])
            value = (
                f" = {self.term(binding)}" if kind == "equality" else f": {self.bounds(binding)}"
            )
            constraints.append(each["name"] + self.arguments(each["args"]) + value)
        return angled([*map(self.term, inner["args"]), *sorted(constraints)])

    def output(self, type):
        return f" -> {self.type(type)}" if type and type != {"tuple": []} else ""

    def signature(self, signature):
        inputs = []
        for name, type in signature["inputs"]:
            type = self.type(type)
            if name == "self":
                is_plain = re.fullmatch(r"(&('\w+ )?(mut )?)?Self", type)
                type = type.replace("Self", "self") if is_plain else f"self: {type}"
            inputs.append(type)
        return f"({', '.join(inputs)}){self.output(signature['output'])}"

    def type(self, type):
        written = self.spell(*variant(type))
        return "Self" if written == self.self_type and "'_" not in written else written

    def spell(self, kind, inner):
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic":
                return self.names.get(inner, inner)
            case "primitive":
                return "!" if inner == "never" else inner
            case "tuple":
                return f"({', '.join(map(self.type, inner))}{',' * (len(inner) == 1)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {self.text(inner['len'])}]"
            case "raw_pointer":
                return f"*{'mut' if inner['is_mutable'] else 'const'} {self.type(inner['type'])}"
            case "borrowed_ref":
                lifetime = f"{self.text(inner['lifetime'])} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                bounds = [{"trait_bound": each} for each in inner["traits"]]
                bounds += [{"outlives": inner["lifetime"]}] * bool(inner["lifetime"])
                return f"dyn {self.bounds(bounds)}"
            case "function_pointer":
                prefix = self.binder(inner["generic_params"]) + qualifiers(inner["header"])
                return f"{prefix}fn{self.signature(inner['sig'])}"
            case "qualified_path":
                subject = self.type(inner["self_type"])
                return f"{subject}::{inner['name']}{self.arguments(inner['args'])}"
        raise ValueError(f"there is no way to write a type of kind {kind} yet")
