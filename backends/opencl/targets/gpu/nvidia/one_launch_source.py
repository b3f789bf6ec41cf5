"""The source of the persistent kernel that runs all of an image's steps."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources

from armnn_cli.backends.opencl.codegen.image import Argument, Call, Function, Image
from armnn_cli.backends.opencl.execution.structs import Struct
from armnn_cli.backends.opencl.execution.timeline import TALLY
from armnn_cli.backends.opencl.targets.gpu.machine import Machine

PROGRESS = Struct(
    "Progress",
    finished="uint",  # Tiles. Kept apart from the rest, since every waiting group polls it.
    apart=("uint", 31),
    arrived="uint",
    members="uint",
    left="uint",
    unused="uint",
    last_tick="ulong",  # When tiles were last finished, in a timed run.
)
"""A `Tally` for each step follows it."""
STATUS_FROM_END = 4
"""The status is the last word of the outputs, in the linker's padding."""
OUTPUTS_ARGUMENT, TIMED_ARGUMENT, FIRST_INPUT_ARGUMENT = 4, 5, 6
_MOST_SIDE_BY_SIDE = 256

# Kept out of line, so that steps of one shape share their code and its place in the instruction cache.
_STEP = """\
__attribute__((noinline)) int step{number}(local uint4* shared, global Progress* progress, int members,
    int tile, int tiles, uint ready, int clock{parameters}) {{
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
           ulong outputs, int timed{inputs}{weights}) {{
  local uint4 shared[{shared}];
  if (timed < 0) return;  // A rehearsal.
  const int2 roll = join(progress, timed, (local int2*)shared);
  int tile = roll.x;
  const int members = roll.y;
  uint base = 0;  // How many more tiles have finished than a run without jumps would have by now.
  if (members) {{
{calls}
  }}
  leave(progress, (global uint*)(outputs + {status}));
}}
"""


def prelude() -> str:
    folder = resources.files(__package__)
    nvidia, one_launch = (folder.joinpath(name).read_text() for name in ("nvidia.cl", "one_launch.cl"))
    return "\n".join([nvidia, PROGRESS.declaration, TALLY.declaration, one_launch])


def kernel_source(image: Image, machine: Machine, segments: int = 1) -> str:
    calls_of = defaultdict(list)
    for call in image.calls:
        calls_of[call.function].append(call)
    followers = [_followers(calls_of[number]) for number in range(len(image.functions))]
    steps = map(_step_source, range(len(image.functions)), image.functions, followers)
    statements = []
    awaited, targets = tiles_awaited(image.calls), {call.jumps_to for call in image.calls}
    for clock, (call, ready) in enumerate(zip(image.calls, awaited, strict=False), 1):
        if clock - 1 in targets:
            statements.append(f"  call{clock - 1}:")
        if call.jumps_to is not None:
            flag, own_clock = _address(call.arguments[0], image), f"tile == 0 ? timed * {clock} : 0"
            statements += [
                f"    if (jumps(progress, base + {ready}, {flag}, {own_clock}, (local int*)shared)) {{",
                f"      base += members + ({ready - awaited[call.jumps_to]});",
                f"      goto call{call.jumps_to};",
                "    }",
                "    base += members;",
            ]
            continue
        passed = [
            argument for at, argument in enumerate(call.arguments) if at not in followers[call.function]
        ]
        arguments = [
            f"{call.tiles}, base + {ready}, timed * {clock}",
            *[_address(each, image) for each in passed],
        ]
        statements.append(
            f"    tile = step{call.function}(shared, progress, members, tile, {', '.join(arguments)});"
        )
    if len(image.calls) in targets:
        statements.append(f"  call{len(image.calls)}:;")
    host_inputs = range(len(image.inputs) if image.settings["host_inputs"] else 0)
    kernel = _KERNEL.format(
        inputs="".join(f", ulong input{at}" for at in host_inputs),
        weights="".join(f", global char* weights{at}" for at in range(segments)),
        shared=machine.local_bytes // 16,
        calls="\n".join(statements),
        status=image.sizes["outputs"] - STATUS_FROM_END,
    )
    return "\n".join([prelude(), *steps, kernel])


def _address(argument: Argument, image: Image) -> str:
    if argument.region == "inputs" and image.settings["host_inputs"]:
        # An empty input has the offset of the next one, and is never read.
        return f"({argument.type})input{bisect_right(image.input_offsets, argument.offset) - 1}"
    region = f"weights{argument.part}" if argument.region == "weights" else argument.region
    return f"({argument.type})({region} + {argument.offset}UL)"


def _followers(calls: Sequence[Call]) -> dict[int, tuple[int, int]]:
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


def _step_source(number: int, function: Function, followers: dict[int, tuple[int, int]]) -> str:
    types = function.pointer_types
    derived = [
        f"  {types[at]} b{at} = ({types[at]})((global char*)b{leader} + {distance}L);"
        for at, (leader, distance) in followers.items()
    ]
    parameters = "".join(f", {type} b{at}" for at, type in enumerate(types) if at not in followers)
    return _STEP.format(number=number, parameters=parameters, derived="\n".join(derived), body=function.body)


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
        arguments = [argument for argument in call.arguments if argument.region != "weights"]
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
