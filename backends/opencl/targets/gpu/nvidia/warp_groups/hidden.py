"""How `wgmma` gets past the OpenCL driver, which compiles for `sm_90` while it needs `sm_90a`.

The instructions are written as PTX comments. A program's binary is PTX text, so it is loaded again with them
uncovered and with the other target.
"""

HIDDEN = "//@ "
_UNTIL_UNCOVERED = "exit; // until uncovered"
SKIP_FIRST_BUILD = f'asm volatile("{_UNTIL_UNCOVERED}");'
"""At the start of a kernel, this leaves the driver's assembler nothing to do on the first pass."""


def uncovered(ptx: bytes) -> bytes:
    if _UNTIL_UNCOVERED.encode() not in ptx:
        return ptx
    ptx = ptx.replace(HIDDEN.encode(), b"").replace(_UNTIL_UNCOVERED.encode(), b"")
    return ptx.replace(b".target sm_90", b".target sm_90a", 1)
