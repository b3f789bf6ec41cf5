"""The source of the persistent kernel that runs all of an image's steps."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources

from armnn_cli.backends.opencl.codegen.image import Argument, Call, Function, Image, aligned
from armnn_cli.backends.opencl.execution.structs import Struct
from armnn_cli.backends.opencl.execution.timeline import TALLY
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.hidden import SKIP_FIRST_BUILD

PROGRESS = Struct(
    "Progress",
    finished="uint",  # Tiles. Kept apart from the rest, since every waiting group polls it.
    apart=("uint", 31),
    arrived="uint",
    members="uint",
    left="uint",
    stamp="uint",  # Of mail. With the number of finished tiles, it grows from run to run.
    unused="ulong",
    last_tick="ulong",  # When tiles were last finished, in a timed run.
)
"""A `Tally` for each step follows it, and then the mailboxes."""
OUTPUTS_ARGUMENT, STATUS_ARGUMENT, TIMED_ARGUMENT, FIRST_INPUT_ARGUMENT = 4, 5, 6, 7
_MOST_SIDE_BY_SIDE = 256
Followers = dict[int, tuple[int, int]]
"""By a parameter's position: that of the one which it follows, and the distance."""

# Steps of one shape share their code, and its place in the instruction cache.
_STEP = """\
{linkage} int step{number}(local uint4* shared, global Progress* progress, int members,
    int tile, int tiles, uint ready, uint stamp, int clock{parameters}) {{
{derived}
  int done = 0;
  for (; tile < tiles; tile += members, done++) {{
{body}
  barrier(CLK_LOCAL_MEM_FENCE);
  }}
  finish_tiles(progress, done, clock);
  return tile - tiles;
}}
"""
_KERNEL = """\
KERNEL run(global Progress* progress, global char* state, global char* arena, global char* inputs,
           ulong outputs, ulong status, int timed{inputs}{weights}) {{
  local uint4 shared[{shared}] __attribute__((aligned(128)));
  {first}
  if (timed < 0) return;  // A rehearsal.
  const uint stamp = progress->stamp;
  const int2 roll = join(progress, timed, (local int2*)shared);
  int tile = roll.x;
  const int members = roll.y;
  uint base = 0;  // How many more tiles have finished than a run without jumps would have by now.
  if (members) {{
{calls}
  }}
  leave(progress, (global uint*)status);
}}
"""


def prelude(machine: Machine) -> str:
    folder = resources.files(__package__)
    names = ["nvidia.cl", "one_launch.cl", "mail.cl", "attention/attention.cl", "warp_groups/warp_groups.cl"]
    texts = [folder.joinpath(name).read_text() for name in names]
    return "\n".join(
        [f"#define CAPABILITY {machine.capability}", PROGRESS.declaration, TALLY.declaration, *texts]
    )


def mail_start(image: Image) -> int:
    return aligned(PROGRESS.dtype.itemsize + len(image.calls) * TALLY.dtype.itemsize)


def kernel_source(image: Image, machine: Machine, segments: int = 1) -> str:
    calls_of = defaultdict(list)
    for call in image.calls:
        calls_of[call.function].append(call)
    followers = [_followers(calls_of[number]) for number in range(len(image.functions))]
    steps = map(_step_source, range(len(image.functions)), image.functions, followers)
    revisited = [at for at, each in enumerate(image.functions) if each.inlined and len(calls_of[at]) > 1]
    statements = _statements(image, followers, revisited)
    if revisited:
        assert not image.has_jumps
        statements = _with_inlined_steps(
            statements, image, {number: followers[number] for number in revisited}
        )
    host_inputs = range(len(image.inputs) if image.settings["host_inputs"] else 0)
    kernel = _KERNEL.format(
        inputs="".join(f", ulong input{at}" for at in host_inputs),
        weights="".join(f", global char* weights{at}" for at in range(segments)),
        shared=aligned(image.settings["local_bytes"]) // 16,
        first=SKIP_FIRST_BUILD if any(function.inlined for function in image.functions) else "",
        calls="\n".join(f"    {statement}" for statement in statements),
    )
    return "\n".join([prelude(machine), *steps, kernel])


def _statements(image: Image, followers: list[Followers], revisited: list[int]) -> list[str]:
    # In a loop, the compiler would work out all arguments ahead of it and run out of registers.
    statements, zero = [], " + zero" if revisited else ""
    awaited, targets = tiles_awaited(image.calls), {call.jumps_to for call in image.calls}
    for clock, (call, ready) in enumerate(zip(image.calls, awaited, strict=False), 1):
        if clock - 1 in targets:
            statements.append(f"call{clock - 1}:")
        if call.jumps_to is not None:
            flag, own_clock = _address(call.arguments[0], image), f"tile == 0 ? timed * {clock} : 0"
            statements += [
                f"if (jumps(progress, base + {ready}, {flag}, {own_clock}, (local int*)shared)) {{",
                f"  base += members + ({ready - awaited[call.jumps_to]});",
                f"  goto call{call.jumps_to};",
                "}",
                "base += members;",
            ]
            continue
        passed = [each for at, each in enumerate(call.arguments) if at not in followers[call.function]]
        addresses = [_address(each, image, zero) for each in passed]
        if call.function in revisited:
            statements += [
                *[f"address{at} = (global char*){address};" for at, address in enumerate(addresses)],
                f"function = {call.function}, tiles = {call.tiles}, ready = {ready}, resumed = {clock};",
                f"break; case {clock}:",
            ]
            continue
        arguments = [f"{call.tiles}, base + {ready}, stamp + base, timed * ({clock}{zero})", *addresses]
        statements.append(
            f"tile = step{call.function}(shared, progress, members, tile, {', '.join(arguments)});"
        )
    return [*statements, f"call{len(image.calls)}:;"] if len(image.calls) in targets else statements


def _with_inlined_steps(statements: list[str], image: Image, followers: dict[int, Followers]) -> list[str]:
    """A function that has to be inlined still gets only one copy, which its calls leave the list for."""
    passed = {
        number: [type for at, type in enumerate(image.functions[number].pointer_types) if at not in derived]
        for number, derived in followers.items()
    }
    cases = [
        f"case {number}: tile = step{number}("
        "shared, progress, members, tile, tiles, ready, stamp, timed * resumed"
        + "".join(f", ({type})address{at}" for at, type in enumerate(types))
        + "); break;"
        for number, types in passed.items()
    ]
    return [
        "#pragma unroll 1",
        "for (int resumed = 0; resumed >= 0;) {",
        "int function = -1, tiles = 0, ready = 0, zero = tile >> 31;",
        *[f"global char* address{at} = 0;" for at in range(max(map(len, passed.values())))],
        "switch (resumed) { case 0:",
        *statements,
        "resumed = -1; }",
        "switch (function) {",
        *cases,
        "}}",
    ]


def _address(argument: Argument, image: Image, zero: str = "") -> str:
    if argument.region == "inputs" and image.settings["host_inputs"]:
        # An empty input has the offset of the next one, and is never read.
        return f"({argument.type})input{bisect_right(image.input_offsets, argument.offset) - 1}"
    if argument.region == "mail":
        return f"({argument.type})((global char*)progress + ({mail_start(image) + argument.offset}UL{zero}))"
    region = f"weights{argument.part}" if argument.region == "weights" else argument.region
    return f"({argument.type})({region} + ({argument.offset}UL{zero}))"


def _followers(calls: Sequence[Call]) -> Followers:
    """Parameters that are a fixed distance from an earlier one in every call, and so need no registers."""
    columns = list(zip(*[call.arguments for call in calls], strict=True))
    leaders: dict[tuple[object, ...], int] = {}
    followers = {}
    for position, column in enumerate(columns):
        if all(argument.region != "inputs" for argument in column):
            pattern = tuple((each.region, each.part, each.offset - column[0].offset) for each in column)
            leader = leaders.setdefault(pattern, position)
            if leader != position:
                followers[position] = leader, column[0].offset - columns[leader][0].offset
    return followers


def _step_source(number: int, function: Function, followers: Followers) -> str:
    types = function.pointer_types
    derived = [
        f"  {types[at]} b{at} = ({types[at]})((global char*)b{leader} + {distance}L);"
        for at, (leader, distance) in followers.items()
    ]
    parameters = "".join(f", {type} b{at}" for at, type in enumerate(types) if at not in followers)
    linkage = "INLINE" if function.inlined else "static __attribute__((noinline))"
    return _STEP.format(
        linkage=linkage, number=number, parameters=parameters, derived="\n".join(derived), body=function.body
    )


def tiles_awaited(calls: Sequence[Call]) -> list[int]:
    """For each call and for the end, how many tiles must have finished, leaving out the effect of jumps.

    Neighbours that share no memory run side by side.
    """
    counts, total, ready = [], 0, 0
    running: list[Argument] = []
    targets = {call.jumps_to for call in calls}
    for number, call in enumerate(calls):
        if call.jumps_to is not None or number in targets:
            ready, running = total, []
        arguments = [argument for argument in call.arguments if argument.region not in ("weights", "mail")]
        if len(running) > _MOST_SIDE_BY_SIDE or any(
            _conflict(new, old) for new in arguments for old in running
        ):
            ready, running = total, []
        counts.append(ready)
        running += arguments
        total += call.tiles if call.jumps_to is None else 0
    return [*counts, total]


def _conflict(one: Argument, other: Argument) -> bool:
    overlap = one.offset < other.offset + other.nbytes and other.offset < one.offset + one.nbytes
    return overlap and one.region == other.region and (one.written or other.written)
