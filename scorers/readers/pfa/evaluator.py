"""Follows a PFA action for an unknown row. Nothing from the file is ever run: every form has its meaning here."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from ....model import InvalidModelError, UnsupportedModelError
from ....model.expressions import Function, call
from ....model.limits import MAX_NESTING
from .avro import Json, is_long, shown
from .branches import Branches, Scope
from .conditions import all_present
from .document import TOO_DEEP, Document
from .inputs import InputArray
from .library import Library
from .scalars import presence
from .values import NEVER, Fcn, Value, number

_STATEFUL = "a score must depend on its row alone"
_REFUSED_FORMS = {
    "to": f"updating a value with 'to' is not supported: {_STATEFUL}",
    "pool": f"'pool' is not supported: {_STATEFUL}",
    "emit": "'emit' is not supported: each row must give one result",
}
_ENGINE_SYMBOLS = ("name", "instance", "version", "metadata", "actionsStarted", "actionsFinished")


class Evaluator:
    def __init__(self, document: Document, branches: Branches) -> None:
        self._document, self._branches, self._budget = document, branches, branches.budget
        self._library = Library(branches, document.cells)
        self._literals: dict[int, Value] = {}
        self._depth = 0
        forms: Mapping[tuple[str, ...], Callable[[Json, Scope], Value]] = {
            ("int", "long", "float", "double", "string", "type value"): self._literal,
            ("type new",): self._new,
            ("let",): self._let,
            ("set",): self._set,
            ("attr path",): lambda form, scope: self._path(self.evaluate(form["attr"], scope), form, scope),
            ("cell", "cell path"): self._cell,
            ("do",): lambda form, scope: self.block(form["do"], scope),
            ("if then", "if then else"): lambda form, scope: self._clauses(iter([form]), form, scope),
            ("cond", "cond else"): lambda form, scope: self._clauses(iter(_part(form, "cond", list)), form, scope),
            ("ifnotnull then", "ifnotnull then else"): self._if_not_null,
            ("cast cases", "cast cases partial"): self._cast,
            ("&&", "||"): self._logical,
            ("for while step do",): self._for,
            ("foreach in do", "foreach in do seq"): self._foreach,
            ("upcast as",): self._upcast,
            ("unpack format then", "unpack format then else"): self._unpack,
            ("params ret do",): self._closure,
            ("fcn", "fcn fill"): self._reference,
            ("error", "error code"): lambda _form, _scope: NEVER,
            ("doc",): lambda _form, _scope: None,
            ("log", "log namespace"): lambda form, scope: self._arm(form, form["log"], scope),
        }
        self._forms = {frozenset(keys.split()): meaning for shapes, meaning in forms.items() for keys in shapes}

    def block(self, code: Json, scope: Scope) -> Value:
        """The value of the last of one or more expressions, in a scope of their own."""
        scope, value = scope.new_child(), None
        for expression in code if isinstance(code, list) else [code]:  # Here `["x"]` is the symbol x, not text.
            if (value := self.evaluate(expression, scope)) is NEVER:
                break
        return value

    def evaluate(self, code: Json, scope: Scope) -> Value:
        self._budget.spend(1)
        if isinstance(code, dict):
            self._budget.reach(code)
            meaning = self._forms.get(frozenset(code), self._call)
            self._depth += 1
            try:
                if self._depth > MAX_NESTING:
                    raise InvalidModelError(TOO_DEEP)
                return meaning(code, scope)
            finally:
                self._depth -= 1
        match code:
            case str():
                return self._symbol(code, scope)
            case [str(text)]:
                return text
            case _ if code is None or isinstance(code, bool | float) or is_long(code):
                return code
        raise InvalidModelError(f"{shown(code)} is not a PFA expression")

    def _symbol(self, code: str, scope: Scope) -> Value:
        name, *path = code.split(".")
        self._budget.spend(len(path) + len(code) // 100 + len(scope.maps) // 8)
        if name not in scope:
            if name in _ENGINE_SYMBOLS:
                raise UnsupportedModelError(f"the symbol {name!r} is not supported: {_STATEFUL}")
            raise InvalidModelError(f"the symbol {shown(name)} is not defined")
        value = scope[name]
        for key in path:
            value = self._library.arrays.at(value, int(key) if key.isdecimal() and len(key) < 19 else key)
        return value

    def _call(self, form: Json, scope: Scope) -> Value:
        for key, reason in _REFUSED_FORMS.items():
            if key in form:
                raise UnsupportedModelError(reason)
        if len(form) != 1:
            raise UnsupportedModelError(f"the form with the keys {shown(sorted(form))} is not supported")
        ((name, arguments),) = form.items()
        fcn = self._function(name)
        values = [self.evaluate(each, scope) for each in (arguments if isinstance(arguments, list) else [arguments])]
        return NEVER if any(each is NEVER for each in values) else fcn.call(*values)

    def _function(self, name: str) -> Fcn:
        if not name.startswith("u."):
            return self._library.function(name)
        if (definition := self._document.functions.get(name[2:])) is None:
            raise InvalidModelError(f"the function {shown(name)} is not defined")
        return self._closure(definition, ChainMap())

    def _closure(self, form: Json, scope: Scope) -> Fcn:
        if not isinstance(form, dict) or form.keys() != {"params", "ret", "do"}:
            raise InvalidModelError("a function needs 'params', 'ret' and 'do', and nothing else")
        declared = self._budget.count(_part(form, "params", list))
        if not all(isinstance(each, dict) and len(each) == 1 for each in declared):
            raise InvalidModelError(f"{shown(declared)} is not a list of parameters")
        names = tuple(name for each in declared for name in each)

        def run(*arguments: Value) -> Value:
            if len(arguments) != len(names):
                raise InvalidModelError(f"a function of {shown(names)} is given {len(arguments)} arguments")
            self._budget.spend(2)
            # `set` reaches only plain dicts, so the function can read the outer symbols and cannot change them.
            return self.block(form["do"], ChainMap(dict(zip(names, arguments, strict=True)), scope))

        return Fcn(names, run)

    def _reference(self, form: Json, scope: Scope) -> Fcn:
        fcn = self._function(_part(form, "fcn", str))
        if "fill" not in form:
            return fcn
        filled = self._each(form, "fill", scope)
        if not filled.keys() <= set(fcn.parameters):
            raise UnsupportedModelError(f"cannot fill {shown(list(filled))} in {shown(form['fcn'])}")
        rest = tuple(name for name in fcn.parameters if name not in filled)

        def run(*arguments: Value) -> Value:
            if len(arguments) != len(rest):
                raise InvalidModelError(f"a function of {shown(rest)} is given {len(arguments)} arguments")
            given = self._budget.count(filled | dict(zip(rest, arguments, strict=True)))
            return fcn.call(*(given[name] for name in fcn.parameters))

        return Fcn(rest, run)

    def _literal(self, form: Json, _scope: Scope) -> Value:
        if id(form) not in self._literals:
            schema, value = (form["type"], form["value"]) if "value" in form else next(iter(form.items()))
            self._literals[id(form)] = self._document.types.decode(schema, value)
        return self._literals[id(form)]

    def _new(self, form: Json, scope: Scope) -> Value:
        if isinstance(form["new"], dict):
            return self._each(form, "new", scope)
        items = _part(form, "new", list)
        self._budget.reach(items, len(items))
        return [self.evaluate(each, scope) for each in items]

    def _each(self, form: Json, key: str, scope: Scope) -> dict[str, Value]:
        return {name: self.evaluate(code, scope) for name, code in _part(form, key, dict).items()}

    def _let(self, form: Json, scope: Scope, key: str = "let") -> Value:
        values = self._each(form, key, scope)
        scope.update(values)
        return NEVER if any(each is NEVER for each in values.values()) else None

    def _set(self, form: Json, scope: Scope, key: str = "set") -> Value:
        values = self._each(form, key, scope)
        for name, value in values.items():
            if not any(name in symbols for symbols in scope.maps if isinstance(symbols, dict)):
                raise InvalidModelError(f"the symbol {shown(name)} cannot be set here")
            self._branches.assign(scope, name, value)
        return NEVER if any(each is NEVER for each in values.values()) else None

    def _cell(self, form: Json, scope: Scope) -> Value:
        if (name := _part(form, "cell", str)) not in self._document.cells:
            raise InvalidModelError(f"the cell {shown(name)} is not defined")
        return self._path(self._document.cells[name], form, scope) if "path" in form else self._document.cells[name]

    def _path(self, value: Value, form: Json, scope: Scope) -> Value:
        for key in _part(form, "path", list):
            value = self._library.arrays.at(value, self.evaluate(key, scope))
        return value

    def _clauses(self, clauses: Iterator[Json], form: Json, scope: Scope) -> Value:
        """`if` and `cond`: the first clause that holds, or else the `else` of `form`."""
        for clause in clauses:
            if not isinstance(clause, dict) or not {"if", "then"} <= clause.keys():
                raise InvalidModelError("each clause of 'cond' needs 'if' and 'then'")
            if (test := self.evaluate(clause["if"], scope)) is not False:
                then = partial(self._arm, form, clause["then"], scope)
                return self._branches.decide(test, scope, then, partial(self._clauses, clauses, form, scope))
        return self._arm(form, form.get("else"), scope)

    def _arm(self, form: Json, code: Json, scope: Scope) -> Value:
        """One arm of `form`. With no `else`, a form has no value."""
        value = self.block(code, scope)
        return value if "else" in form or value is NEVER else None

    def _if_not_null(self, form: Json, scope: Scope) -> Value:
        bound = self._each(form, "ifnotnull", scope)
        tests = [presence(value) for value in bound.values()]
        then = partial(self._arm, form, form["then"], scope.new_child(bound))
        otherwise = partial(self._arm, form, form.get("else"), scope)
        return self._branches.decide(all_present(tests), scope, then, otherwise)

    def _cast(self, form: Json, scope: Scope) -> Value:
        """Only the casts that tell null from one other type, or a double from an array."""
        cases = self._budget.count(_part(form, "cases", list))
        if not all(isinstance(each, dict) and isinstance(each.get("named"), str) and "do" in each for each in cases):
            raise InvalidModelError("each case of 'cast' needs 'as', 'named' and 'do'")
        value = self.evaluate(form["cast"], scope)

        def arm(case: Json, bound: Value) -> Callable[[], Value]:
            return partial(self.block, case["do"], scope.new_child({case["named"]: bound}))

        match None if form.get("partial") else cases:
            case [{"as": "null"} as null, other] | [other, {"as": "null"} as null]:
                return self._branches.decide(presence(value), scope, arm(other, value), arm(null, None))
            case [{"as": "double"} as double, {"as": {"type": "array"}} as array] | [
                {"as": {"type": "array"}} as array,
                {"as": "double"} as double,
            ]:
                return arm(array, value)() if isinstance(value, list | InputArray) else arm(double, number(value))()
        raise UnsupportedModelError("'cast' is supported only between null and one type, or a double and an array")

    def _logical(self, form: Json, scope: Scope) -> Value:
        match form:
            case {"&&": [left, right]}:
                then, otherwise = partial(self.evaluate, right, scope), lambda: False
            case {"||": [left, right]}:
                then, otherwise = lambda: True, partial(self.evaluate, right, scope)
            case _:
                raise InvalidModelError("'&&' and '||' take two arguments")
        return self._branches.decide(self.evaluate(left, scope), scope, then, otherwise)

    def _for(self, form: Json, scope: Scope) -> Value:
        scope = scope.new_child()
        if self._let(form, scope, "for") is NEVER:
            return NEVER
        while (test := self.evaluate(form["while"], scope)) is True:
            if self.block(form["do"], scope) is NEVER or self._set(form, scope, "step") is NEVER:
                return NEVER
        if test is not False:
            raise UnsupportedModelError("a 'for' loop is supported only if it counts in constant integers")
        return None

    def _foreach(self, form: Json, scope: Scope) -> Value:
        name = _part(form, "foreach", str)
        for item in self._library.arrays.items(self.evaluate(form["in"], scope)):
            if self.block(form["do"], scope.new_child({name: item})) is NEVER:
                return NEVER
        return None

    def _upcast(self, form: Json, scope: Scope) -> Value:
        value = self.evaluate(form["upcast"], scope)
        is_missing_number = value is None and isinstance(form["as"], list) and "double" in form["as"]
        return number(value) if is_missing_number else value

    def _unpack(self, form: Json, scope: Scope) -> Value:
        """Only the trip through four bytes that rounds a number to single precision."""
        match form["unpack"], form["format"]:
            case {"pack": [{"float": code}]}, [dict(field)] if list(field.values()) == ["float"]:
                value = number(self.evaluate(code, scope))
                is_single = isinstance(value, Function) and value.name == "float32"
                bound = dict.fromkeys(field, value if is_single else call("float32", value))
                return self._arm(form, form["then"], scope.new_child(bound))
        raise UnsupportedModelError("'unpack' is supported only for one float that was just packed")


def _part(form: Json, key: str, kind: type) -> Json:
    if not isinstance(form[key], kind):
        raise InvalidModelError(f"{key!r} cannot be {shown(form[key])}")
    return form[key]
