"""Attributes, methods and calls: which code or model a value sends them to."""

from gradsan.static.flow import containers, library, modules, optimizers, tensors, vision
from gradsan.static.flow.facts import ModuleEvent
from gradsan.static.flow.frameworks import entries
from gradsan.static.flow.frameworks.loops import Looping
from gradsan.static.flow.values import (
    NONE,
    Arguments,
    Class,
    Const,
    Either,
    External,
    Function,
    Imported,
    Instance,
    Mapping,
    Method,
    Sequence,
    Stream,
    Tensor,
    Value,
    literal,
    tensors_in,
)

_PLAIN_BASES = {"object", "ABC", "Generic", "Protocol", "Dataset", "IterableDataset"}
# What a layer of torch's has, other than its weights.
_LAYER_FACTS = ("_features", "_channels", "_size", "_dim", "_layers", "_embeddings", "__class__")
_INHERITED = {"zero_grad", "step", "parameters", "train", "eval", "forward", "state_dict"}


class Objects(Looping):
    def run_function(self, function: Function, arguments: Arguments) -> Value:
        raise NotImplementedError

    def attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, External):
            if isinstance(value, Imported):
                return self.follow(Imported(f"{value.name}.{name}", value.module, name))
            return External(f"{value.name}.{name}")
        if isinstance(value, Tensor):
            return tensors.attribute(self, value, name)
        if isinstance(value, Instance):
            return self._own_attribute(value, name) or self._missing_attribute(value, name)
        if isinstance(value, Class):
            member = value.find(name)
            if isinstance(member, Function) and member.kind == "classmethod":
                return Method(value, member)
            return member or self.unknown()
        if isinstance(value, Sequence) and name in value.fields[: len(value.items)]:
            return value.items[value.fields.index(name)]
        if isinstance(value, Sequence | Mapping):
            return Method(value, name)
        if isinstance(value, Either):
            return self.for_each(_having(value, name), lambda o: self.attribute(o, name))
        return self.unknown([value])

    def _own_attribute(self, instance: Instance, name: str) -> Value | None:
        found: Value | None = instance.slots.get(name)
        if found is None and instance.cls:
            found = instance.cls.find(name)
            if isinstance(found, Function):
                return self.bind(instance, found)
        return found

    def bind(self, instance: Instance, function: Function) -> Value:
        if function.kind == "property":
            return self.call(function, Arguments([instance]))
        if function.kind == "staticmethod":
            return function
        receiver = instance.cls if function.kind == "classmethod" else instance
        return Method(receiver or instance, function)

    def _missing_attribute(self, instance: Instance, name: str) -> Value:
        if known := entries.attribute(self, instance, name):
            return known
        if instance.kind == "optimizer" and name == "param_groups":
            return optimizers.parameter_groups(self, instance)
        if instance.kind and name in _INHERITED:
            return Method(instance, name)
        if name.endswith(_LAYER_FACTS):
            return self.number()
        if instance.kind == "distribution":
            return self.unknown([instance.slots["given"]])
        if name in ("weight", "bias") and instance.layer and not instance.cls:
            return self.unknown()  # Code that initialises every layer asks only those that have it.
        if instance.layer not in ("", "Module") or name in ("__dict__", "_parameters", "_modules"):
            return self.blur(instance)
        found = instance.slots[name] = self.unknown()
        return found

    def set_attribute(self, value: Value, name: str, new: Value) -> None:
        if isinstance(value, Tensor):
            tensors.set_attribute(self, value, name, new)
        elif isinstance(value, Imported):
            self.set_member(value, name, new)
        elif isinstance(value, Either):
            self.doubt([new])
            self.for_each(value, lambda option: self._assigned(option, name, new))
        elif not isinstance(value, Instance):
            self.escape([new])
            if isinstance(value, Class):
                value.members[name] = self.unknown()
        elif value.cls and (value.cls.find("__setattr__") or _is_property(value.cls.find(name))):
            self.escape([value, new])
        elif value.kind == "module":
            if vision.is_in_body(value, name):
                self.escape([value, new])
            modules.set_attribute(self, value, name, new)
        else:
            self.set(value, name, new)

    def _assigned(self, value: Value, name: str, new: Value) -> Value:
        self.set_attribute(value, name, new)
        return NONE

    def call_method(self, receiver: Value, name: str, arguments: Arguments) -> Value:
        if isinstance(receiver, Tensor):
            known = tensors.method(self, receiver, name, arguments)
            if known is None and receiver.kind == "tensor":
                self.escape([receiver])
            return known or library.unknown_method(self, receiver, name, arguments)
        if isinstance(receiver, Instance):
            own = self._own_attribute(receiver, name)
            return self.call(own, arguments) if own else self.inherited(receiver, name, arguments)
        if isinstance(receiver, Sequence | Mapping):
            known = containers.method(self, receiver, name, arguments)
            return known or self.blur(receiver, *arguments.values())
        if isinstance(receiver, Either):
            having = _having(receiver, name)
            return self.for_each(having, lambda o: self.call_method(o, name, arguments))
        if name in ("startswith", "endswith") and arguments.positional:
            text, affix = literal(receiver), literal(arguments.positional[0])
            if isinstance(text, str) and isinstance(affix, str):
                return Const(getattr(text, name)(affix))
        if isinstance(receiver, Const):  # Such as `"{}".format(loss)`.
            return self.unknown(grad=False)
        if isinstance(receiver, Stream):
            return self.unknown([receiver])
        return self.call(self.attribute(receiver, name), arguments)

    def inherited(self, instance: Instance, name: str, arguments: Arguments) -> Value:
        """A method that the user's own classes do not define."""
        result = entries.method(self, instance, name, arguments)
        if result:
            return result
        if name == "__init__":
            return self._initialise_base(instance, arguments)
        if instance.kind == "module":
            result = self._of_module(instance, name, arguments)
        elif instance.kind == "handle" and name == "remove":
            self.set(instance, "hook", result := NONE)
        elif instance.kind == "optimizer":
            result = optimizers.optimizer_method(self, instance, name, arguments)
        elif instance.kind in ("scaler", "distribution"):
            result = library.helper_method(self, instance, name, arguments)
        if result is None and name == "manual_backward":
            result = library.unknown_method(self, self.unknown(), name, arguments)
        if result is None:
            self.escape([instance])
        return result or library.opaque(self, None, arguments)

    def _of_module(self, module: Instance, name: str, arguments: Arguments) -> Value | None:
        if (module.layer, name) == (vision.LAYER, "forward"):
            return vision.forward(self, module, arguments)
        content = containers.unwrapped(module)
        result = modules.method(self, module, name, arguments)
        if result is None and content is not module:
            return containers.method(self, content, name, arguments)
        return result

    def _initialise_base(self, instance: Instance, arguments: Arguments) -> Value:
        if instance.layer:
            modules.initialise(self, instance, instance.layer, arguments)
        else:
            self.escape(arguments.values())
        return NONE

    def call(self, callee: Value, arguments: Arguments) -> Value:
        if isinstance(callee, External):
            ours = callee.name.startswith(entries.PACKAGES)
            known = entries.call(self, callee.name, arguments) if ours else None
            return known or library.call(self, callee.name, arguments)
        if isinstance(callee, Function):
            return self.run_function(callee, arguments)
        if isinstance(callee, Method):
            if isinstance(callee.function, str):
                return self.call_method(callee.receiver, callee.function, arguments)
            given = [callee.receiver, *arguments.positional]
            return self.run_function(
                callee.function, Arguments(given, arguments.named, arguments.rest)
            )
        if isinstance(callee, Class):
            return self.construct(callee, arguments)
        if isinstance(callee, Instance):
            return self._call_instance(callee, arguments)
        if isinstance(callee, Either):
            result = self.for_each(callee, lambda option: self.call(option, arguments))
            if callee.optional:  # What it was given may go on unchanged.
                return self.one_of([result, self.unknown(arguments.values())])
            return result
        if isinstance(callee, Tensor):
            callee.called = True
        return library.opaque(self, callee, arguments)

    def _call_instance(self, instance: Instance, arguments: Arguments) -> Value:
        if instance.cls and instance.cls.find("__call__"):
            return self.call_method(instance, "__call__", arguments)
        if instance.kind == "namedtuple":
            return containers.record(self, literal(instance.slots["fields"]) or [], arguments)
        if instance.kind != "module":
            return self.blur(instance, *arguments.values())
        when = self.now()
        result = self.call_method(instance, "forward", arguments)
        result = modules.run_hooks(self, instance, arguments, result)
        nodes = tuple(tensor.node for tensor in tensors_in([result]))
        for node in nodes:
            node.layer = node.layer or (None if instance.cls else instance)
        self.facts.modules.append(ModuleEvent(when, instance, "called", nodes))
        return result

    def allocate(self, cls: Class) -> Instance:
        instance = self.instance("")
        instance.cls, others = cls, []
        for base in cls.lineage:
            if isinstance(base, External):
                name = base.name.rpartition(".")[2]
                if base.name.startswith("torch.nn") and name in modules.LAYERS:
                    instance.kind, instance.layer = "module", instance.layer or name
                elif name not in _PLAIN_BASES:
                    others.append(base.name)
        if others:
            instance.foreign = True
            if cls.find("forward"):
                instance.kind = "module"
            entries.adopt(instance, others)
        if instance.kind:
            instance.slots["training"] = Const(True)
        if instance.layer in modules.CONTAINERS:
            instance.slots[modules.CONTENT] = self.sequence([])
        return instance

    def construct(self, cls: Class, arguments: Arguments) -> Value:
        if cls.find("__new__") or cls.find("__getattr__"):
            return self.blur(*arguments.values())
        instance = self.allocate(cls)
        fields = cls.members.get("#fields")
        if isinstance(fields, Const) and not cls.find("__init__") and not arguments.rest:
            instance.slots.update(zip(fields.value, arguments.positional, strict=False))
            instance.slots.update(arguments.named)
            if cls.find("__post_init__"):
                self.call_method(instance, "__post_init__", Arguments([]))
        else:
            self.call_method(instance, "__init__", arguments)
        return instance


def _having(value: Either, name: str) -> Either:
    """Where only some of the user's classes define a method, it is called only on those."""

    def defines(option: Value) -> bool:
        return isinstance(option, Instance) and bool(option.cls and option.cls.find(name))

    def lacks(option: Value) -> bool:
        known = isinstance(option, Instance) and not option.foreign and name not in option.slots
        return known and not defines(option)

    if name in modules.METHODS or not any(map(defines, value.options)):
        return value
    return Either(tuple(o for o in value.options if not lacks(o)), value.optional)


def _is_property(member: Value | None) -> bool:
    return isinstance(member, Function) and member.kind == "property"
