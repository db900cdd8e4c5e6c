"""Lists, tuples and dicts, and the built-in functions that pass tensors through."""

from collections.abc import Iterator
from typing import Any

from gradsan.static.flow import autograd, modules, tensors
from gradsan.static.flow.facts import Store
from gradsan.static.flow.machine import ABSENT, MOST_ITEMS, Machine
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Class,
    Const,
    Either,
    External,
    Imported,
    Instance,
    Mapping,
    Method,
    Sequence,
    Stream,
    Tensor,
    Value,
    contents,
    literal,
    tensors_in,
)

SAMPLED_LAPS = 2  # Enough to see what one pass leaves for the next.
_LONGEST_EXACT_RANGE = 3
_LONGEST_COUNTED_RANGE = 1 << 20
_MOST_UNKNOWN_KEYS = 16
_PLAIN = {"print", "str", "repr", "format", "id", "type", "bool", "any", "all", "open"}
_PLAIN |= {"callable", "issubclass"}


def unwrapped(value: Value) -> Value:
    """The items of a `ModuleList` or the like; any other value as it is."""
    if isinstance(value, Instance):
        content: Value = value.slots.get(modules.CONTENT, value)
        return content if value.kind == "module" else value
    return value


def iterate(m: Machine, value: Value) -> tuple[Iterator[Value], bool]:
    """Items to walk through, made as they are asked for, and whether they are all there are."""
    value = unwrapped(value)
    if isinstance(value, Mapping):
        value = _keys(m, value)
    if isinstance(value, Sequence):
        return iter(value.items), value.exact
    if isinstance(value, Tensor) and value.kind == "tensor":
        value = tensors.siblings(m, value, "unbind")
    return (next_item(m, value) for _ in range(SAMPLED_LAPS)), False


def next_item(m: Machine, value: Value) -> Value:
    if isinstance(value, Stream):
        return value.make()
    if isinstance(value, Tensor):
        return tensors.part_of(m, value)
    return m.number() if isinstance(value, Const) else m.blur(value)


def collect(m: Machine, value: Value, kind: str = "list") -> Sequence:
    items, exact = iterate(m, value)
    return m.sequence(items, exact, kind)


def _keys(m: Machine, mapping: Mapping) -> Sequence:
    others = mapping.others.items if mapping.others else ()
    keys = [*map(Const, mapping.slots), *(m.number() for _ in others)]
    return m.sequence(keys, _is_exact(mapping))


def _is_exact(mapping: Mapping) -> bool:
    return mapping.others is None or mapping.others.exact


def entries_of(value: Value) -> dict[Any, Value] | None:
    """Those of a dict whose keys are all known."""
    return dict(value.slots) if isinstance(value, Mapping) and _is_exact(value) else None


def has_key(mapping: Value, key: Value) -> bool | None:
    if not (isinstance(mapping, Mapping) and _is_exact(mapping) and isinstance(key, Const)):
        return None
    found = None if isinstance(key.value, slice) else mapping.slots.get(key.value)
    # After a condition, an unknown value may stand for a key that is not there.
    return None if _may_be_absent(found) else found is not None


def _may_be_absent(value: Value | None) -> bool:
    return isinstance(value, Either) or (isinstance(value, Tensor) and value.kind == "unknown")


def _is_sampling(m: Machine, born: int) -> bool:
    """Whether we are in a loop that is cut short, and that began after `born`."""
    return any(lap.sampled and lap.occasion > born for lap in m.context.laps)


def get_item(m: Machine, container: Value, key: Value) -> Value:
    whole, container = container, unwrapped(container)
    if isinstance(container, Tensor):
        return tensors.index(m, container, key)
    if isinstance(container, Mapping):
        return _look_up(m, container, key, None)
    if isinstance(container, Stream) and not isinstance(literal(key), slice):
        return container.make()
    if not isinstance(container, Sequence):
        return m.number() if isinstance(container, Const) else m.blur(container)
    position, items = literal(key), container.items
    if isinstance(position, slice):
        if container.exact and position.step != 0 and ... not in (position.start, position.stop):
            part = m.sequence(items[position], kind=container.kind)
        else:
            part = m.sequence([m.one_of([*items, m.unknown()])], False, container.kind)
        if isinstance(whole, Instance):
            return modules.initialise(m, m.instance("module"), whole.layer, Arguments([], {}, part))
        return part
    if container.exact and isinstance(position, int) and -len(items) <= position < len(items):
        return items[position]
    if position == -1 and items and items is container.appended and not container.escaped:
        return items[-1]
    return m.one_of([*items, m.unknown()] if len(items) < 2 else list(items))


def _look_up(m: Machine, mapping: Mapping, key: Value, default: Value | None) -> Value:
    others = mapping.others.items if mapping.others else ()
    if not isinstance(key, Const) or isinstance(key.value, slice):
        closed = not (default or mapping.default) and _is_exact(mapping)
        entry = m.one_object_of([*contents(mapping)]) if closed else None
        return entry or m.one_of([*contents(mapping), default or m.unknown()])
    found: Value | None = mapping.slots.get(key.value)
    if found is None and not others and default is None and mapping.default:
        found = m.call(mapping.default, Arguments([]))
        m.set(mapping, key.value, found)
    if others:
        return m.one_of([found or m.unknown(), *others])
    return found or default or m.unknown()


def set_item(m: Machine, container: Value, key: Value, value: Value) -> None:
    container = unwrapped(container)
    if isinstance(container, Mapping) and container.others:
        if isinstance(key, Const) and not isinstance(key.value, slice):
            m.set(container, key.value, value)
        else:
            kept = container.others.items
            if isinstance(key, Tensor) and key.node.op == "counter":  # A new key in every pass.
                _note_stores(m, container.others, (value,))
            if len(kept) >= _MOST_UNKNOWN_KEYS:
                kept = (m.blur(*kept),)
            m.set(container.others, "items", (*kept, m.perhaps([value])))
            m.set(container.others, "exact", False)
    elif isinstance(container, Sequence):
        items, position = list(container.items), literal(key)
        if container.exact and isinstance(position, int) and -len(items) <= position < len(items):
            items[position] = value
        else:
            items = [m.one_of([*items, value, m.unknown()])]
            m.set(container, "exact", False)
            m.facts.emptied.add(container)
        m.set(container, "items", tuple(items))
    elif isinstance(container, Tensor) and container.kind in ("tensor", "array"):
        # No tensor takes a string for an index, so a test that we could not decide keeps it away.
        if not isinstance(literal(key), str):
            autograd.write(m, "setitem", container, tensors_in([value]))
    else:
        m.escape([container, value])
        if isinstance(container, Tensor) and container.node.grad is False:
            m.forget_state(container)


def remove_from(m: Machine, container: Value) -> Value:
    """Some items are taken out, and we do not know which."""
    container = unwrapped(container)
    if isinstance(container, Tensor):
        return m.unknown([container])
    left = m.one_of([*contents(container), m.unknown()])
    if isinstance(container, Mapping):
        for key in list(container.slots):
            m.set(container, key, ABSENT)
        container = container.others or container
    if isinstance(container, Sequence):
        m.facts.emptied.add(container)
        m.set(container, "items", (left,))
        m.set(container, "exact", False)
    return left


def _note_stores(m: Machine, sequence: Sequence, items: tuple[Value, ...]) -> None:
    for tensor in tensors_in(items):
        if tensor.node.grad is not False:
            m.facts.stores.append(Store(m.now(), sequence, tensor.node))


def extend(m: Machine, sequence: Sequence, items: tuple[Value, ...], exact: bool = True) -> None:
    _note_stores(m, sequence, items)
    if sequence.kind == "bounded":
        items, exact = (m.one_of([*items, m.unknown()]),), False
    if len(sequence.items) + len(items) > MOST_ITEMS:
        items, exact = (m.blur(*sequence.items, *items),), False
        m.set(sequence, "items", ())
    m.set(sequence, "items", sequence.items + items)
    if not exact or _is_sampling(m, sequence.born):
        m.set(sequence, "exact", False)


def method(m: Machine, container: Value, name: str, arguments: Arguments) -> Value | None:
    if isinstance(container, Sequence) and container.kind == "partial":
        return _call_partial(m, container, arguments)
    if name in ("index", "count"):
        return m.number()
    if name in ("pop", "popleft", "popitem", "remove"):
        return remove_from(m, container)
    if isinstance(container, Sequence):
        return _of_sequence(m, container, name, arguments)
    return _of_mapping(m, container, name, arguments) if isinstance(container, Mapping) else None


def _of_sequence(m: Machine, container: Sequence, name: str, arguments: Arguments) -> Value | None:
    first = arguments.get(0)
    if name in ("append", "appendleft", "add", "insert") and arguments.positional:
        extend(m, container, (arguments.positional[-1],), exact=name == "append")
        container.appended = container.items if name == "append" else ()
    elif name == "extend" and first:
        more = collect(m, first)
        extend(m, container, more.items, more.exact)
    elif name == "clear":
        m.facts.emptied.add(container)
        m.set(container, "items", ())
    elif name == "copy":
        return collect(m, container)
    elif name in ("reverse", "sort"):
        container.appended = ()
        m.set(container, "exact", False)
    else:
        return None
    return NONE


def _of_mapping(m: Machine, container: Mapping, name: str, arguments: Arguments) -> Value | None:
    if name == "get" and (first := arguments.get(0)):
        return _look_up(m, container, first, arguments.get(1) or NONE)
    keys, values = _keys(m, container), contents(container)
    if name in ("keys", "values"):
        return keys if name == "keys" else m.sequence(values, keys.exact, "members")
    if name == "items":
        pairs = (m.sequence(p, kind="tuple") for p in zip(keys.items, values, strict=True))
        return m.sequence(pairs, keys.exact, "members")
    changed = _change_mapping(m, container, name, arguments)
    if changed is None and name in ("clear", "update", "setdefault"):
        m.escape([remove_from(m, container)])
    return changed


def _change_mapping(m: Machine, mapping: Mapping, name: str, arguments: Arguments) -> Value | None:
    """Only where every key is known."""
    given = arguments.positional
    if arguments.rest:
        return None
    if name == "copy" and _is_exact(mapping):
        return m.mapping(dict(mapping.slots))
    if name == "update" and all(isinstance(v, Mapping) and _is_exact(v) for v in given):
        for entries in (*(v.slots for v in given if isinstance(v, Mapping)), arguments.named):
            for key, value in list(entries.items()):
                m.set(mapping, key, value)
        return NONE
    if (
        name == "setdefault"
        and len(given) == 2
        and (found := has_key(mapping, given[0])) is not None
    ):
        if not found:
            set_item(m, mapping, *given)
        return _look_up(m, mapping, given[0], None)
    return None


def _call_partial(m: Machine, partial: Sequence, arguments: Arguments) -> Value | None:
    match partial.items:
        case (Mapping(slots=named), function, *given) if not partial.escaped:
            given += arguments.positional
            return m.call(function, Arguments(given, named | arguments.named, arguments.rest))
    return None


def call(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """A built-in function, or one of the standard library, by its name; None if not modelled."""
    given, first = arguments.positional, arguments.get(0)
    if name in _PLAIN:
        return m.number()
    if name == "range":
        return _range(m, [literal(value) for value in given])
    if name.startswith("collections.") or name in ("dict", "list", "tuple"):
        return _make(m, name, arguments)
    if name in ("float", "int"):
        return autograd.cut(m, name, tensors_in(given), "number")
    if first is None or arguments.rest:
        return None
    if name == "len":
        first = unwrapped(first)
        exact = isinstance(first, Sequence) and first.exact
        return Const(len(list(contents(first)))) if exact else m.number()
    if name == "isinstance" and len(given) == 2:
        answer = _is_instance(first, given[1])
        return m.number() if answer is None else Const(answer)
    if name in ("hasattr", "getattr", "setattr"):
        return _by_name(m, name, first, arguments)
    return _over_items(m, name, first, arguments) or _with_function(m, name, first, arguments)


def _with_function(m: Machine, name: str, function: Value, arguments: Arguments) -> Value | None:
    given = arguments.positional
    if name == "functools.partial":
        parts = [m.mapping(dict(arguments.named)), *given]
        return Method(m.sequence(parts, kind="partial"), "__call__")
    if name != "map" or len(given) != 2 or isinstance(function, Tensor):
        return None
    source = unwrapped(given[1])
    if isinstance(source, Sequence) and source.exact:
        return m.sequence([m.call(function, Arguments([v])) for v in source.items], kind="lazy")
    if isinstance(source, Stream):
        return Stream(lambda: m.call(function, Arguments([source.make()])), (function, source))
    return None


def _make(m: Machine, name: str, arguments: Arguments) -> Value | None:
    given, first = arguments.positional, arguments.get(0)
    if name == "collections.deque":
        bounded = arguments.get(1, "maxlen") not in (None, NONE)
        return collect(m, first or m.sequence([]), "bounded" if bounded else "list")
    if name in ("dict", "collections.OrderedDict") and not arguments.rest:
        return _from_pairs(m, first or m.sequence([]), arguments.named)
    if name == "collections.namedtuple" and len(arguments.values()) == 2:
        names = arguments.values()[1]
        text = literal(names) or " ".join(str(literal(item)) for item in contents(names))
        return m.instance("namedtuple", fields=Const(str(text).replace(",", " ").split()))
    if name == "collections.defaultdict" and len(given) == 1:
        mapping = m.mapping({})
        mapping.default = first
        return mapping
    if name in ("list", "tuple") and not arguments.rest:
        return collect(m, first or m.sequence([]), name)
    return None


def _by_name(m: Machine, name: str, first: Value, arguments: Arguments) -> Value | None:
    given = arguments.positional
    if name == "hasattr" or (name == "getattr" and len(given) == 3):
        present = _has_attribute(first, literal(arguments.get(1)))
        if name == "hasattr":
            return m.number() if present is None else Const(present)
        if present is not None:
            return m.attribute(first, literal(given[1])) if present else given[2]
    if name in ("getattr", "setattr") and len(given) == 2 + (name == "setattr"):
        if not isinstance(key := literal(given[1]), str):
            if name == "setattr" and isinstance(first, Imported):
                m.unsettle(first)
            return None
        if name == "getattr":
            return m.attribute(first, key)
        m.set_attribute(first, key, given[2])
        return NONE
    return None


def _from_pairs(m: Machine, pairs: Value, named: dict[str, Value]) -> Mapping | None:
    if (entries := entries_of(pairs)) is not None:
        return m.mapping(entries | named)
    if not isinstance(pairs, Sequence):
        return None
    rows = [row.items for row in pairs.items if isinstance(row, Sequence) and row.exact]
    if len(rows) != len(pairs.items) or any(len(row) != 2 for row in rows):
        return None
    if pairs.exact and all(isinstance(literal(key), str | int) for key, _ in rows):
        return m.mapping({literal(key): value for key, value in rows} | named)
    return m.mapping(dict(named), [value for _, value in rows])


def record(m: Machine, fields: list[str], arguments: Arguments) -> Value:
    """A named tuple."""
    if len(arguments.values()) != len(fields) or arguments.rest:
        return m.blur(*arguments.values())
    items = (arguments.get(index, name) or m.unknown() for index, name in enumerate(fields))
    result = m.sequence(items, kind="tuple")
    result.fields = tuple(fields)
    return result


def _has_attribute(value: Value, name: object) -> bool | None:
    if not (isinstance(value, Instance) and value.cls and isinstance(name, str)):
        return None
    found = value.slots.get(name) or value.cls.find(name)
    if found is not None:
        return None if _may_be_absent(found) else True
    # A name that the class itself assigns is not one that it inherits.
    own = name in value.cls.assigned_names()
    return False if own and not (value.escaped or value.foreign) else None


def _over_items(m: Machine, name: str, first: Value, arguments: Arguments) -> Value | None:
    given = arguments.positional
    if name == "sum":
        terms = tensors_in([collect(m, first), *given[1:]])
        return autograd.operate(m, "add", terms) if terms else m.unknown()
    if name == "abs" and isinstance(first, Tensor):
        return autograd.operate(m, "abs", [first])
    if name in ("min", "max", "round", "abs"):
        found = tensors_in(given)
        return m.unknown(found, False if all(t.node.grad is False for t in found) else None)
    if name == "enumerate":
        return _zip(m, [None, first], counted=len(arguments.values()) == 1)
    if name == "zip":
        return _zip(m, [*given])
    if name == "reversed" and isinstance(first := unwrapped(first), Sequence):
        return m.sequence(first.items[::-1], first.exact)
    if name == "itertools.chain":
        parts = [collect(m, part) for part in given]
        items = [item for part in parts for item in part.items]
        return m.sequence(items, all(part.exact for part in parts), "members")
    return _step_through(m, name, first) if name in ("reversed", "iter", "next") else None


def _step_through(m: Machine, name: str, iterable: Value) -> Value | None:
    if isinstance(iterable, Stream):
        return iterable.make() if name == "next" else iterable
    if isinstance(iterable, Sequence) and iterable.kind == "members":  # Such as parameters.
        return m.one_of([*iterable.items, m.unknown()]) if name == "next" else iterable
    return None


def _range(m: Machine, bounds: list[Any]) -> Value:
    count = None
    if 0 < len(bounds) <= 3 and all(type(b) is int for b in bounds) and bounds[2:] != [0]:
        count = len(numbers := range(*bounds)[:_LONGEST_COUNTED_RANGE])
        if count <= _LONGEST_EXACT_RANGE:
            return m.sequence(map(Const, numbers), kind="range")

    def counter() -> Tensor:
        number = m.number("counter")
        if count or len(bounds) < 3:  # With a stride, it goes over batches.
            number.node.constants = (count,)
            m.facts.nodes.append(number.node)
        return number

    return Stream(counter)


def _zip(m: Machine, parts: list[Value | None], counted: bool = False) -> Value:
    """None stands for the counter of `enumerate`."""
    parts = [part and unwrapped(part) for part in parts]
    parts = [_keys(m, part) if isinstance(part, Mapping) else part for part in parts]
    lists = [part for part in parts if isinstance(part, Sequence)]
    sources = tuple(part for part in parts if part)
    if not lists:
        return Stream(
            lambda: m.sequence([next_item(m, p) if p else m.number() for p in parts], kind="tuple"),
            sources,
        )
    exact = len(lists) == len(sources) and all(part.exact for part in lists)
    count = (min if exact else max)(len(part.items) for part in lists)

    def item(part: Value | None, position: int) -> Value:
        if part is None:
            return Const(position) if exact and counted else m.number()
        if not isinstance(part, Sequence):
            return next_item(m, part)
        if exact or len(part.items) == count:
            return part.items[position]
        return m.one_of([*part.items, m.unknown()])  # Samples of unlike number do not pair up.

    rows = [m.sequence([item(p, i) for p in parts], kind="tuple") for i in range(count)]
    kinds = {part.kind for part in lists}
    return m.sequence(
        rows, exact, "lazy" if "lazy" in kinds else kinds.pop() if len(kinds) == 1 else "list"
    )


def _is_instance(value: Value, kind: Value) -> bool | None:
    if isinstance(kind, Sequence):
        answers = {_is_instance(value, item) for item in kind.items}
        return True if True in answers else None if None in answers else False
    if isinstance(kind, Class):
        if isinstance(value, Instance):
            return value.cls is not None and kind in (value.cls, *value.cls.lineage)
        return None
    name = kind.name.rpartition(".")[2] if isinstance(kind, External) else ""
    if isinstance(value, Instance) and value.kind == "module" and name in modules.LAYERS:
        return None if value.foreign else name in (value.layer, "Module")
    if name not in ("Tensor", "list", "tuple", "dict"):
        return None
    if isinstance(value, Tensor):
        return None if value.kind == "unknown" else (value.kind, name) == ("tensor", "Tensor")
    if isinstance(value, Sequence) and value.kind in ("list", "tuple"):
        return name == value.kind
    return (
        name == "dict"
        if isinstance(value, Mapping)
        else False
        if isinstance(value, Const)
        else None
    )
