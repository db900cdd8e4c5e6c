"""Where to start walking: the program itself, then the code that it was not seen to call."""

import ast
from collections.abc import Callable, Iterator
from functools import partial

from gradsan.source.outline import Outline
from gradsan.static.flow import autograd
from gradsan.static.flow.clues import Clues
from gradsan.static.flow.facts import Facts
from gradsan.static.flow.frameworks import entries
from gradsan.static.flow.imports import PROGRAM_START, Program
from gradsan.static.flow.machine import OutOfFuel
from gradsan.static.flow.statements import Interpreter
from gradsan.static.flow.values import (
    Arguments,
    Class,
    Const,
    Definition,
    Either,
    External,
    Function,
    Instance,
    Mode,
    Scope,
    Tensor,
    Value,
)

# A walk may take this many steps (about a statement each), so time grows with size alone.
PROGRAM_STEPS = 30_000
STEPS_PER_LINE = 20
FRAGMENT_STEPS = 2_000
DRIVEN_STEPS = 10_000  # For a class that a framework trains.
_FRAGMENT_DEPTH = 4
_FORWARD_DEPTH = 2  # A write there mostly harms its own layers, and a whole model is dear.
_MOST_MAINS = 4
# Other files' functions are followed during this many further steps, at the start of a walk.
IMPORTED_STEPS = 60_000
IMPORTED_FRAGMENT_STEPS = 100


class Walks:
    """Iterates over the facts of each walk through one file."""

    def __init__(self, program: Program) -> None:
        self.program, self.source = program, program.main.source
        self.cut_short = False  # The program itself was too long to follow to its end.
        self._clues = Clues(self.source, program.project.finder.is_in_package(self.source))
        program.is_script = self._clues.is_script
        self.used: set[ast.AST] = set()  # The functions that the program runs.
        self.ran: set[ast.AST] = set()  # Those of them whose part in it is known.
        self._last: set[Definition] = set()  # Those of the last walk.
        self._fuel = 0
        self._time = PROGRAM_START
        self._lost: list[Function] = []
        self._functions: list[Function] = []
        self._executed: set[Definition] = set()
        self._forgotten: set[Scope] = set()

    def __iter__(self) -> Iterator[Facts]:
        body, waiting = self._clues.worth_running()
        self.program.main.outline = Outline(waiting) if waiting else None
        stages = [self._program(body), self._handed_to_launchers(), self._left_to_frameworks()]
        for stage in [*stages, self._uncalled()] if body else ():
            self._fuel = PROGRAM_STEPS + STEPS_PER_LINE * len(self._clues.lines)
            yield from stage

    def _program(self, body: list[ast.stmt]) -> Iterator[Facts]:
        imported = IMPORTED_STEPS if self._clues.is_script else IMPORTED_FRAGMENT_STEPS
        fuel, slots = self._fuel, dict(self.program.main.slots)
        facts = self._walk(lambda m: m.execute(body), fuel, imported)
        if facts.cut_short and self._clues.is_script and len(self.program.sources) > 1:
            yield facts  # Then once more without the other files' code, to get to the end.
            self.program.forget_data()
            self.program.main.slots = slots
            self._fuel, self._functions, self._lost, self._executed = fuel, [], [], set()
            facts = self._walk(lambda m: m.execute(body), fuel, 0)
        self.cut_short = facts.cut_short and bool(self._clues.marked or facts.backwards)
        if self._clues.is_script:
            self._note_run(facts)
        yield facts
        self.program.forget_data()

    def _note_run(self, facts: Facts) -> None:
        """Not a `forward` whose result is lost from sight on its way to a backward."""
        self.used |= self._last
        if self._last and not facts.cut_short:
            certain = {node for backward in facts.backwards for node in backward.certain}
            lost = (
                call.module.cls.find("forward")
                for call in facts.module_events("called")
                if call.module.cls
                and any(n in facts.needed and n not in certain for n in call.nodes)
            )
            self.ran |= self._last - {f.node for f in lost if isinstance(f, Function)}

    def _uncalled(self) -> Iterator[Facts]:
        clues = self._clues
        for function in self._functions:
            node, owner = function.node, function.owner
            if node in self._executed:
                continue
            trains = clues.trains(node)
            method = getattr(node, "name", "") if _is_module(owner) else ""
            if owner and method == "forward" and not trains and clues.may_write(node, owner.node):
                yield self._fragment(function, True, assume_backward=True)
            elif clues.has_autograd_code(node) or (
                method == "__init__" and clues.may_misplace(node)
            ):
                yield self._fragment(function, trains or method == "__init__")

    def _handed_to_launchers(self) -> Iterator[Facts]:
        """A script's `main` is often called out of sight, by a decorator or by `spawn`."""
        for function in self._lost[:_MOST_MAINS] if self._clues.is_script else ():
            if function.node not in self._executed:
                executed, known = set(self._executed), len(self._functions)
                facts = self._fragment(function, True, is_main=True)
                if facts.backwards:  # Only then is it sure that autograd was on.
                    self._note_run(facts)
                    yield facts
                else:
                    self._executed, self._functions[known:] = executed, []

    def _left_to_frameworks(self) -> Iterator[Facts]:
        """Few files that define a framework's step also start its loop."""
        classes = {f.owner: f.scope for f in self._functions if f.owner}
        for cls in entries.awaiting(classes, self._executed):
            executed, known = set(self._executed), len(self._functions)
            self._forget_data(classes[cls])
            action = partial(entries.drive, cls=cls, neighbours=classes)
            facts = self._walk(action, DRIVEN_STEPS, DRIVEN_STEPS)
            facts.whole, facts.start = False, entries.steps_of(cls)[0]
            self._note_run(facts)
            # Its methods are still walked by themselves: others may call them in other ways.
            self._executed, self._functions[known:] = executed, []
            yield facts

    def _walk(self, action: Callable[[Interpreter], object], fuel: int, imported: int) -> Facts:
        m = Interpreter(self.program)
        m.time = self._time  # Values of earlier walks stay older than those of this one.
        m.thorough = imported > IMPORTED_FRAGMENT_STEPS
        m.reserve = min(fuel, self._fuel)
        m.fuel = fuel = m.reserve + (imported if m.reserve > 0 else 0)
        try:
            action(m)
            m.facts.whole = not self.source.skipped
        except OutOfFuel:
            m.facts.cut_short = True
        m.facts.prepend(m.early)
        self._fuel -= fuel - m.fuel
        self._time = m.time
        self._executed |= m.executed
        self._last = m.executed
        main = self.program.main
        self._functions += [f for f in m.defined if f.scope.globals() is main]
        self._lost += [f for f in m.lost_code.values() if f.scope is main and not f.owner]
        return m.facts

    def _fragment(
        self,
        function: Function,
        records: bool,
        assume_backward: bool = False,
        is_main: bool = False,
    ) -> Facts:
        """Walk one function with unknown arguments."""
        self._executed.add(function.node)

        def action(m: Interpreter) -> None:
            if not is_main:
                m.deepest = _FORWARD_DEPTH if assume_backward else _FRAGMENT_DEPTH
            given: list[Value] = []
            self._forget_data(function.scope)
            if function.owner and function.kind in ("", "property"):
                given = [_instance(m, function.owner, getattr(function.node, "name", ""))]
            # Who calls it may have turned autograd off, unless it calls backward itself.
            m.world.slots["mode"] = Mode(True if records else None)
            unwrapped = Function(
                function.node, function.scope, {}, function.owner, mode=function.mode
            )
            result = m.call(unwrapped, Arguments(given, rest=m.unknown()))
            if assume_backward:
                m.at = function.node
                autograd.backward(m, result, Arguments([]), None)
                m.facts.assumed = m.facts.backwards.pop()
            m.escape([result])

        if is_main:
            facts = self._walk(action, self._fuel, IMPORTED_STEPS)
        elif self._clues.trains(function.node):
            facts = self._walk(action, FRAGMENT_STEPS, FRAGMENT_STEPS)
        else:
            facts = self._walk(action, FRAGMENT_STEPS, IMPORTED_FRAGMENT_STEPS)
        facts.whole, facts.start = False, function.node
        return facts

    def _forget_data(self, scope: Scope | None) -> None:
        """Outer variables may hold anything by the time that a function is called."""
        while scope is not None and scope not in self._forgotten:
            self._forgotten.add(scope)
            scope.forget_data()
            scope = scope.parent


def _is_module(cls: Class | None) -> bool:
    bases = cls.lineage if cls else ()
    return any(isinstance(base, External) and base.name.endswith("Module") for base in bases)


def _instance(m: Interpreter, cls: Class, method: str) -> Instance:
    """An object as `method` may find it: with its layers and optimizers, and all else unknown."""
    instance = m.allocate(cls)
    if method != "__init__" and cls.find("__init__"):
        m.call_method(instance, "__init__", Arguments([], rest=m.unknown()))
        reassigned = cls.assigned_names(skip="__init__")
        for name, value in list(instance.slots.items()):
            lasting = isinstance(value, Instance | Either)
            lasting = lasting or (isinstance(value, Tensor) and value.parameter)
            if (
                name[:1] != "#"
                and (name, method) != ("training", "forward")
                and (name in reassigned or not lasting)
            ):
                instance.slots[name] = m.unknown() if isinstance(value, Const) else m.blur(value)
    return instance
