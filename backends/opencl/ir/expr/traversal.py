"""Walking and rewriting expressions, and the reductions that bind variables in them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Literal

from armnn_cli.backends.opencl.ir.expr.core import TRUE, Expr, Operand, apply, const, intern, linear
from armnn_cli.backends.opencl.ir.expr.values import cast, load, select

Combine = Literal["add", "mul", "min", "max"]


def reduce(op: Combine, body: Expr, *over: Expr) -> Expr:
    """Combine `body` over all values of the variables, the last one changing fastest."""
    single = {axis: const(0) for axis in over if axis.extent == 1}
    loops = tuple(axis for axis in over if axis not in single)
    body = substitute(body, single) if single else body
    return intern("reduce", (body, *loops), body.type, op) if loops else body


def rebuild(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other arguments, simplified again."""
    if args == node.args:
        return node
    match node.op:
        case "linear":
            return linear(zip(args, node.value[0], strict=True), node.value[1])
        case "floor_divide":
            return args[0] // node.value
        case "load":
            return load(node.value, *args)
        case "select":
            return select(*args)
        case "cast":
            return cast(args[0], node.type)
        case "bitcast" | "reduce":
            return intern(node.op, args, node.type, node.value)
    return apply(node.op, *args)


def rewriter(rule: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """A function that passes each node of an expression through `rule` once, arguments first."""
    return partial(_rewritten, rule, {})


# A closure that calls itself would be a cycle, and keep all its nodes until the garbage collector came.
def _rewritten(rule: Callable[[Expr], Expr], done: dict[Expr, Expr], node: Expr) -> Expr:
    if node not in done:
        done[node] = rule(rebuild(node, tuple([_rewritten(rule, done, arg) for arg in node.args])))
    return done[node]


def substituter(replacements: Mapping[Expr, Operand]) -> Callable[[Expr], Expr]:
    """A function that replaces free variables, or nodes that depend on those variables, all at once."""
    done = {old: const(new, old.type) for old, new in replacements.items()}
    return partial(_substituted, frozenset(done), done)


def _substituted(replaced: frozenset[Expr], done: dict[Expr, Expr], node: Expr) -> Expr:
    if node in done:
        return done[node]
    if replaced.isdisjoint(node.free):
        return node
    done[node] = rebuild(node, tuple([_substituted(replaced, done, arg) for arg in node.args]))
    return done[node]


def substitute(expr: Expr, replacements: Mapping[Expr, Operand]) -> Expr:
    return substituter(replacements)(expr)


def guarded_substituter(replacements: Mapping[Expr, Expr], guard: Expr) -> Callable[[Expr], Expr]:
    """Replaces any nodes. Where the guard is false the replacements mean nothing, so no load is made."""

    return partial(_guarded, guard, dict(replacements))


def _guarded(guard: Expr, done: dict[Expr, Expr], node: Expr) -> Expr:
    if node not in done:
        args = tuple([_guarded(guard, done, arg) for arg in node.args])
        is_guarded = guard is not TRUE and node.op == "load" and node.free
        done[node] = rebuild(node, (args[0], guard & args[1]) if is_guarded else args)
    return done[node]


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Every node once, each before its arguments' first visit."""
    seen: set[Expr] = set()
    pending = list(roots)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending.extend(node.args[::-1])
