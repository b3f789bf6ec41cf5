"""One run in the Trace Event Format, which Perfetto and chrome://tracing open."""

from armnn_cli.profiling.records import Profile, Row, TimelineSpan
from armnn_cli.reports.saved import Document, row_document

PROCESS = 1


def trace_document(profile: Profile) -> Document:
    """Each backend has a track."""
    backends = dict.fromkeys(span.part.backend for span in profile.timeline)
    tracks = {backend: number for number, backend in enumerate(backends, 1)}
    names = [_name("process_name", 0, profile.model)]
    names += [_name("thread_name", track, backend) for backend, track in tracks.items()]
    slices = [_slice(profile, span, tracks[span.part.backend]) for span in profile.timeline]
    return {"traceEvents": names + slices, "displayTimeUnit": "ns"}


def _name(kind: str, track: int, name: str) -> Document:
    return {"name": kind, "ph": "M", "ts": 0, "pid": PROCESS, "tid": track, "args": {"name": name}}


def _slice(profile: Profile, span: TimelineSpan, track: int) -> Document:
    part = span.part
    # Whole nanoseconds, so that rounding never makes a slice overlap the next, which Perfetto would drop.
    start_ns, end_ns = round(span.start_ms * 1e6), round(span.end_ms * 1e6)
    return {
        "name": f"{part.title} {part.short_name}" if isinstance(part, Row) else part.name,
        "cat": part.kind,
        "ph": "X",
        "ts": start_ns / 1e3,
        "dur": (end_ns - start_ns) / 1e3,
        "pid": PROCESS,
        "tid": track,
        "args": row_document(profile, part) if isinstance(part, Row) else {"bytes": part.bytes},
    }
