// `wgmma` finds a matrix in local memory by a descriptor: where it starts, the bytes from 8 rows to the next 8,
// and either a swizzle (1, 2 or 3 for rows of 128, 64 or 32 bytes) or the bytes between the halves of the depth.
INLINE uint2 descriptor(local const void* start, uint across_depth, uint across_rows, uint swizzle) {
  return (uint2)((local_address(start) >> 4 & 0x3fff) | across_depth << 12, across_rows >> 4 | swizzle << 30);
}

INLINE ulong moved(uint2 matrix, uint bytes) { return as_ulong((uint2)(matrix.x + bytes / 16, matrix.y)); }

// `wgmma` sees what a thread has written to local memory only after this.
INLINE void publish_to_tensor_cores(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Tensor cores ignore the low bits of a head, so it has to be written again only if it was not finite.
INLINE void split_in_place(local uint4* head, local uint4* tail) {
  const uint4 bits = *head, finite = right_head(bits), changed = (bits ^ finite) & 0xffffe000u;
  *tail = right_tail(bits);
  if (changed.x | changed.y | changed.z | changed.w) *head = finite;
}

// Keeps the compiler from computing an operand later, among products that are already under way.
#define settle(words)                                                          \
  {                                                                            \
    uint x = words.x, y = words.y, z = words.z, w = words.w;                   \
    asm volatile("" : "+r"(x), "+r"(y), "+r"(z), "+r"(w));                     \
    words = (uint4)(x, y, z, w);                                               \
  }
