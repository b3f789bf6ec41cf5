"""What the NVIDIA kernels rely on. A device that fails one of these trials gets the portable kernels."""

import numpy as np

from armnn_cli.backends.opencl.driver import Trial
from armnn_cli.backends.opencl.targets.gpu.machine import WARP

TRIALS = (
    Trial(
        "a pointer to host memory",
        "*(global int*)*(global const ulong*)in = in[2] + 1;",
        given=np.array([6], np.int32),
        expected=np.array([7], np.int32),
        launch="pinned",
    ),
    Trial(
        "a product on tensor cores",
        """int x = 1, y = 1, z = 1, w = 1;
        asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
                     " {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%5, %5}, {%0, %1, %2, %3};"
                     : "+r"(x), "+r"(y), "+r"(z), "+r"(w) : "r"(in[0]), "r"(in[1]));
        out[get_local_id(0)] = x + y + z + w;""",
        given=np.repeat(np.array([3, -5], np.int8), 4),
        expected=np.full(WARP, 4 * (1 + 32 * 3 * -5), np.int32),
        threads=WARP,
    ),
    Trial(
        "the clock",
        """ulong now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        *out = now > (ulong)*in;""",
        given=np.zeros(1, np.int32),
        expected=np.ones(1, np.int32),
    ),
)
