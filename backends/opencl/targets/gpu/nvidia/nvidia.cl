// NVIDIA's instructions, through inline PTX (compute capability 8.0 and later).

#define INLINE static inline __attribute__((always_inline))

INLINE uint swap_lanes(uint value, int distance) {
  uint other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(value), "r"(distance));
  return other;
}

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

INLINE float logistic_float(float x) {
  float power, result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * -M_LOG2E_F));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1.0f + power));
  return result;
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

// A float32 is the sum of two TF32 numbers, to about 2^-22, so three products keep its accuracy.
INLINE uint4 tf32_head(uint4 bits) { return (bits + 0x1000u) & 0xffffe000u; }
INLINE uint4 tf32_tail(uint4 bits) { return as_uint4(as_float4(bits) - as_float4(tf32_head(bits))); }

INLINE float4 chunk_float32(float4 sums, uint4 first, uint4 second, uint4 inputs) {
  const uint4 head = tf32_head(inputs), tail = tf32_tail(inputs);
  // Tensor cores round sums toward zero, which would build up: they only ever sum one chunk.
  float4 part = mma_tf32((float4)(0.0f), tf32_tail(first), head.lo);
  part = mma_tf32(part, tf32_tail(second), head.hi);
  part = mma_tf32(part, tf32_head(first), tail.lo);
  part = mma_tf32(part, tf32_head(second), tail.hi);
  part = mma_tf32(part, tf32_head(first), head.lo);
  return sums + mma_tf32(part, tf32_head(second), head.hi);
}
