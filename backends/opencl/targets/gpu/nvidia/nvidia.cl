// NVIDIA's instructions, through inline PTX (compute capability 8.0 and later).

#define INLINE static inline __attribute__((always_inline))

INLINE uint swap_lanes(uint value, int distance) {
  uint other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(value), "r"(distance));
  return other;
}

INLINE int opaque_thread(void) {
  int thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

// A barrier for the first warps of a group, or one that warps reach in different places. `barrier` has number 0.
#define meet(number, threads) asm volatile("bar.sync %0, %1;" :: "n"(number), "n"(threads) : "memory")

#define ACROSS_WARP(op)                                                                         \
  INLINE int warp_##op##_int(int value) {                                                       \
    int result;                                                                                 \
    asm volatile("redux.sync." #op ".s32 %0, %1, -1;" : "=r"(result) : "r"(value));             \
    return result;                                                                              \
  }
ACROSS_WARP(min)
ACROSS_WARP(max)

// Floats in the order of integers, and back. A NaN counts as the greatest, so that it comes through.
INLINE int ordered(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
INLINE float warp_max_float(float value) {
  return as_float(ordered(warp_max_int(value == value ? ordered(as_int(value)) : 0x7fffffff)));
}
INLINE float warp_min_float(float value) { return -warp_max_float(-value); }

#define BINARY(name, type, constraint, instruction)                                      \
  INLINE type name(type a, type b) {                                                     \
    type result;                                                                         \
    asm(instruction " %0, %1, %2;" : "=" constraint(result) : constraint(a), constraint(b)); \
    return result;                                                                       \
  }
BINARY(min_float, float, "f", "min.NaN.f32")
BINARY(max_float, float, "f", "max.NaN.f32")
BINARY(exact_mul_float, float, "f", "mul.rn.f32")
BINARY(exact_mul_double, double, "d", "mul.rn.f64")

// Left to itself, the compiler widens a multiplier once and then multiplies 64 by 64 bits.
BINARY(mul_hi_int, int, "r", "mul.hi.s32")
INLINE int high_mul_int(int a, int b) {
  long product;
  asm("mad.wide.s32 %0, %1, %2, 0x40000000;" : "=l"(product) : "r"(a), "r"(b));
  return product >> 31;
}

INLINE float power_of_two(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

INLINE float logistic_float(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1.0f + power_of_two(x * -M_LOG2E_F)));
  return result;
}

// GELU adds 1 to it, so only the absolute error counts: 2e-7. The polynomial is a fit to log2(erfc(x)) / x.
INLINE float erf_float(float x) {
  const float size = min_float(fabs(x), 4.0f);
  float sum = -4.5356526e-05f;
  sum = fma(sum, size, 0.0004454878f);
  sum = fma(sum, size, -0.0014893697f);
  sum = fma(sum, size, -0.0007747571f);
  sum = fma(sum, size, 0.0282538f);
  sum = fma(sum, size, -0.14848167f);
  sum = fma(sum, size, -0.9184164f);
  sum = fma(sum, size, -1.6279086f);
  return copysign(1.0f - power_of_two(sum * size), x);
}

INLINE float2 unpack_half2(uint word) {
  float low, high;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
      : "=f"(low), "=f"(high) : "r"(word));
  return (float2)(low, high);
}
INLINE float4 unpack_half4(uint2 words) { return (float4)(unpack_half2(words.x), unpack_half2(words.y)); }
INLINE float8 unpack_half8(uint4 words) { return (float8)(unpack_half4(words.lo), unpack_half4(words.hi)); }

INLINE uint pack_half2(float2 values) {
  uint word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(values.y), "f"(values.x));
  return word;
}
INLINE uint2 pack_half4(float4 values) { return (uint2)(pack_half2(values.lo), pack_half2(values.hi)); }
INLINE uint4 pack_half8(float8 values) { return (uint4)(pack_half4(values.lo), pack_half4(values.hi)); }

// Loads of so many bytes that give `fill` unless `wanted`. They stay where they are written, and never branch.
#define IF_WANTED(number, load) "{.reg .pred p; setp.ne.s32 p, %" #number ", 0; @p ld.global." load ";}"

INLINE uint4 fetch16(global const void* address, int wanted, uint fill) {
  uint x = fill, y = fill, z = fill, w = fill;
  asm volatile(IF_WANTED(5, "v4.u32 {%0, %1, %2, %3}, [%4]")
               : "+r"(x), "+r"(y), "+r"(z), "+r"(w) : "l"(address), "r"(wanted) : "memory");
  return (uint4)(x, y, z, w);
}

INLINE uint2 fetch8(global const void* address, int wanted, uint fill) {
  uint x = fill, y = fill;
  asm volatile(IF_WANTED(3, "v2.u32 {%0, %1}, [%2]") : "+r"(x), "+r"(y) : "l"(address), "r"(wanted) : "memory");
  return (uint2)(x, y);
}

#define FETCH(name, type)                                                                          \
  INLINE uint name(global const void* address, int wanted, uint fill) {                            \
    asm volatile(IF_WANTED(2, type " %0, [%1]") : "+r"(fill) : "l"(address), "r"(wanted) : "memory"); \
    return fill;                                                                                   \
  }
FETCH(fetch4, "u32")
FETCH(fetch2, "u16")
FETCH(fetch1, "u8")

INLINE void prefetch_line(global const void* address) { asm volatile("prefetch.global.L2 [%0];" :: "l"(address)); }

INLINE uint local_address(local const void* pointer) { return (uint)(size_t)pointer; }

// Starts a copy of 16 bytes, which needs no registers and holds nothing up.
INLINE void copy_or_zero(local void* target, global const void* source, int wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(local_address(target)), "l"(source), "r"(wanted ? 16 : 0) : "memory");
}

INLINE void copy_or_fill(local void* target, global const void* source, int wanted, uint fill) {
  if (wanted) copy_or_zero(target, source, 1);
  else *(local uint4*)target = fill;
}

// These concern the calling thread's own copies.
INLINE void await_copies(void) { asm volatile("cp.async.wait_all;" ::: "memory"); }
INLINE void end_batch_of_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define await_all_batches_but(count) asm volatile("cp.async.wait_group %0;" :: "n"(count) : "memory")

// Four matrices of 8 rows of 16 bytes. Each lane names one row, and gets a word of each matrix.
#define LOAD_MATRICES(name, form)                                                               \
  INLINE uint4 name(local const void* row) {                                                    \
    uint x, y, z, w;                                                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"     \
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(local_address(row)) : "memory");    \
    return (uint4)(x, y, z, w);                                                                 \
  }
LOAD_MATRICES(load_matrices, "")
LOAD_MATRICES(load_transposed, ".trans")

INLINE uint4 interleave(uint2 upper, uint2 lower) { return (uint4)(upper.x, lower.x, upper.y, lower.y); }

INLINE uint permute_bytes(uint low, uint high, uint order) {
  uint word;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(order));
  return word;
}
INLINE uint join2(uint a, uint b) { return permute_bytes(a, b, 0x5410); }
INLINE uint join1(uint a, uint b, uint c, uint d) {
  return join2(permute_bytes(a, b, 0x40), permute_bytes(c, d, 0x40));
}

// One tensor-core product: 16 channels by 8 rows, 32 bytes deep.
#define MMA(name, type, constraint, form)                                                             \
  INLINE type##4 name(type##4 sums, uint4 weights, uint2 inputs) {                                    \
    type x = sums.x, y = sums.y, z = sums.z, w = sums.w;                                              \
    asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+" constraint(x), "+" constraint(y), "+" constraint(z), "+" constraint(w)         \
                 : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "r"(inputs.x), "r"(inputs.y)); \
    return (type##4)(x, y, z, w);                                                                     \
  }
MMA(mma_int8, int, "r", "m16n8k32.row.col.s32.s8.s8.s32")
MMA(mma_uint8, int, "r", "m16n8k32.row.col.s32.s8.u8.s32")
MMA(mma_float16, float, "f", "m16n8k16.row.col.f32.f16.f16.f32")
MMA(mma_tf32, float, "f", "m16n8k8.row.col.f32.tf32.tf32.f32")

// A chunk is 64 bytes deep: two products.
#define CHUNK(element, sums_type)                                                             \
  INLINE sums_type chunk_##element(sums_type sums, uint4 first, uint4 second, uint4 inputs) { \
    return mma_##element(mma_##element(sums, first, inputs.lo), second, inputs.hi);           \
  }
CHUNK(int8, int4)
CHUNK(uint8, int4)
CHUNK(float16, float4)

// For float16 that are whole numbers: one chunk's sums are exact in float32.
INLINE int4 chunk_whole(int4 sums, uint4 first, uint4 second, uint4 inputs) {
  return sums + convert_int4(chunk_float16((float4)(0.0f), first, second, inputs));
}

// A byte holds a weight of each of a chunk's two products. Each comes out as an int8 that is 16 times too large.
INLINE uint4 first_nibbles(uint4 bytes) { return bytes << 4 & 0xf0f0f0f0u; }
INLINE uint4 second_nibbles(uint4 bytes) { return bytes & 0xf0f0f0f0u; }

// Sums that start from the bits of this float need no conversion: they are its last digits.
#define WHOLE_FLOAT 12582912.0f

INLINE float4 block_sums(uint4 weights, uint2 inputs) {
  return as_float4(mma_int8((int4)(as_int(WHOLE_FLOAT)), weights, inputs)) - WHOLE_FLOAT;
}

// Each product is a block with a scale for each of the lane's two channels.
INLINE float4 chunk_scaled(float4 sums, uint4 first, uint4 second, uint4 inputs, uint4 scales) {
  sums += block_sums(first, inputs.lo) * as_float4(scales).xxyy;
  return sums + block_sums(second, inputs.hi) * as_float4(scales).zzww;
}

// A float32 is the sum of two TF32 numbers, to about 2^-22, so three products keep its accuracy.
// The head is always finite. An infinity is all in the tail, which meets only the other operand's head.
#define GREATEST_TF32 0x1.ffcp127f

INLINE uint finite_bits(uint bits) {
#if CAPABILITY >= 86
  float limited;
  asm("min.xorsign.abs.f32 %0, %1, %2;" : "=f"(limited) : "f"(as_float(bits)), "f"(GREATEST_TF32));
  return as_uint(limited);
#else
  return as_uint(fmin(fmax(as_float(bits), -GREATEST_TF32), GREATEST_TF32));
#endif
}

INLINE uint4 tf32_head(uint4 bits, uint rounding) {
  const uint4 finite = (uint4)(finite_bits(bits.x), finite_bits(bits.y), finite_bits(bits.z), finite_bits(bits.w));
  return (finite + rounding) & 0xffffe000u;
}

// Rounding the heads of one operand is enough to keep errors from all having the same sign.
INLINE uint4 left_head(uint4 bits) { return tf32_head(bits, 0x1000u); }
INLINE uint4 right_head(uint4 bits) { return tf32_head(bits, 0u); }
INLINE uint4 left_tail(uint4 bits) { return as_uint4(as_float4(bits) - as_float4(left_head(bits))); }
INLINE uint4 right_tail(uint4 bits) { return as_uint4(as_float4(bits) - as_float4(right_head(bits))); }

INLINE void mma_float32(float4* sums, float4* corrections, uint4 left, uint2 right) {
  const uint2 head = right_head(right.xyxy).lo, tail = right_tail(right.xyxy).lo;
  *corrections = mma_tf32(mma_tf32(*corrections, left_tail(left), head), left_head(left), tail);
  *sums = mma_tf32(*sums, left_head(left), head);
}

INLINE float4 chunk_float32(float4 sums, uint4 first, uint4 second, uint4 inputs) {
  const uint4 head = right_head(inputs), tail = right_tail(inputs);
  // Tensor cores round sums toward zero, which would build up: they only ever sum one chunk.
  float4 part = mma_tf32((float4)(0.0f), left_tail(first), head.lo);
  part = mma_tf32(part, left_tail(second), head.hi);
  part = mma_tf32(part, left_head(first), tail.lo);
  part = mma_tf32(part, left_head(second), tail.hi);
  part = mma_tf32(part, left_head(first), head.lo);
  return sums + mma_tf32(part, left_head(second), head.hi);
}
