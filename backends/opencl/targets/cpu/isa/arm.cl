// 64-bit Arm's instructions. Where one is missing, plain arithmetic does the same, so any processor can test the
// code that is made for Arm. Weights are on the right.

#if NEON
#ifdef __aarch64__
// Volatile statements keep their order, and the loads between them. The Cortex-A53 and A55 cannot reorder.
#define IN_ORDER __asm__ volatile

#define FLOAT_BY_LANE(sum, left, lane, right) \
  IN_ORDER("fmla %0.4s, %2.4s, %1.s[" #lane "]" : "+w"(sum) : "w"(left), "w"(right))
#define WIDENING(op, to, from, access, result, left, right) \
  IN_ORDER(op " %0." to ", %1." from ", %2." from : access(result) : "w"(left), "w"(right))
#define SMULL_LO(...) WIDENING("smull", "8h", "8b", "=w", __VA_ARGS__)
#define SMULL_HI(...) WIDENING("smull2", "8h", "16b", "=w", __VA_ARGS__)
#define SMLAL_CHAR_LO(...) WIDENING("smlal", "8h", "8b", "+w", __VA_ARGS__)
#define SMLAL_CHAR_HI(...) WIDENING("smlal2", "8h", "16b", "+w", __VA_ARGS__)
#define SMLAL_SHORT_LO(...) WIDENING("smlal", "4s", "4h", "+w", __VA_ARGS__)
#define SMLAL_SHORT_HI(...) WIDENING("smlal2", "4s", "8h", "+w", __VA_ARGS__)
#define SADALP(sum, products) IN_ORDER("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products))

// Without arm_neon.h, LLVM's operations are reached by their names. Unlike assembly, the compiler schedules them.
int4 addp(int4, int4) __asm__("llvm.aarch64.neon.addp.v4i32");
int4 saddlp(short8) __asm__("llvm.aarch64.neon.saddlp.v4i32.v8i16");
int2 high_mul2(int2, int2) __asm__("llvm.aarch64.neon.sqrdmulh.v2i32");
int4 high_mul4(int4, int4) __asm__("llvm.aarch64.neon.sqrdmulh.v4i32");
int2 scale_down2(int2, int2) __asm__("llvm.aarch64.neon.srshl.v2i32");
int4 scale_down4(int4, int4) __asm__("llvm.aarch64.neon.srshl.v4i32");
float4 max_float4(float4, float4) __asm__("llvm.maximum.v4f32");
float4 min_float4(float4, float4) __asm__("llvm.minimum.v4f32");
short8 saturated_sum(short8, short8) __asm__("llvm.sadd.sat.v8i16");
short4 saturated_shorts(int4) __asm__("llvm.aarch64.neon.sqxtn.v4i16");
char8 saturated_chars(short8) __asm__("llvm.aarch64.neon.sqxtn.v8i8");
uchar8 saturated_uchars(short8) __asm__("llvm.aarch64.neon.sqxtun.v8i8");
uchar16 tbl(uchar16, uchar16, uchar16, uchar16, uchar16) __asm__("llvm.aarch64.neon.tbl4.v16i8");
#else
#define FLOAT_BY_LANE(sum, left, lane, right) sum += left[lane] * right
#define HALF_TIMES(FROM, TO, part, left, right) CONVERT(AS(left, FROM).part, TO) * CONVERT(AS(right, FROM).part, TO)
#define SMULL_LO(products, ...) products = HALF_TIMES(char16, short8, lo, __VA_ARGS__)
#define SMULL_HI(products, ...) products = HALF_TIMES(char16, short8, hi, __VA_ARGS__)
#define SMLAL_CHAR_LO(products, ...) products += HALF_TIMES(char16, short8, lo, __VA_ARGS__)
#define SMLAL_CHAR_HI(products, ...) products += HALF_TIMES(char16, short8, hi, __VA_ARGS__)
#define SMLAL_SHORT_LO(sum, ...) sum += HALF_TIMES(short8, int4, lo, __VA_ARGS__)
#define SMLAL_SHORT_HI(sum, ...) sum += HALF_TIMES(short8, int4, hi, __VA_ARGS__)
#define SADALP(sum, products) sum += saddlp(products)

#define addp(low, high) ((int4)(low.even, high.even) + (int4)(low.odd, high.odd))
#define saddlp(shorts) (CONVERT(shorts.even, int4) + CONVERT(shorts.odd, int4))
#define HIGH_MUL(N, left, right) CONVERT((CONVERT(left, long##N) * CONVERT(right, long##N) + (1 << 30)) >> 31, int##N)
#define high_mul2(...) HIGH_MUL(2, __VA_ARGS__)
#define high_mul4(...) HIGH_MUL(4, __VA_ARGS__)
#define SCALE_DOWN(N, values, powers) \
  CONVERT((CONVERT(values, long##N) * 2 >> -CONVERT(powers, long##N)) + 1 >> 1, int##N)
#define scale_down2(...) SCALE_DOWN(2, __VA_ARGS__)
#define scale_down4(...) SCALE_DOWN(4, __VA_ARGS__)
#define max_float4(values, bounds) (values < bounds ? bounds : values)
#define min_float4(values, bounds) (values > bounds ? bounds : values)
#define saturated_sum(...) add_sat(__VA_ARGS__)
#define SATURATED(FROM, TO, values, low, high) CONVERT(MIN(MAX(values, (FROM)(low)), (FROM)(high)), TO)
#define saturated_shorts(values) SATURATED(int4, short4, values, SHRT_MIN, SHRT_MAX)
#define saturated_chars(values) SATURATED(short8, char8, values, CHAR_MIN, CHAR_MAX)
#define saturated_uchars(values) SATURATED(short8, uchar8, values, 0, UCHAR_MAX)
static uchar16 tbl(uchar16 a, uchar16 b, uchar16 c, uchar16 d, uchar16 indices) {
  const uchar16 rows[] = {a, b, c, d};
  uchar16 found = 0;
  for (int lane = 0; lane < 16; lane++)
    if (indices[lane] < 64) found[lane] = rows[indices[lane] / 16][indices[lane] % 16];
  return found;
}
#endif

// PoCL is built for a generic core. Its assembler refuses newer instructions, and PoCL 3.1 then drops them in
// silence. So they are written as numbers. `%d1` expands to a register's name, such as d7 or d23. Read as
// hexadecimal, that has the units in its last digit, and before them the tens or else the d, which is 13.
#define REGISTER(operand) "(((0x%d" #operand " >> 4) & 15) %% 13 * 10 + (0x%d" #operand " & 15))"
#define ENCODED(code, sum, first, second) \
  (".inst " code " + " REGISTER(0) " + " REGISTER(1) " * 32 + " REGISTER(2) " * 65536" \
   : "+w"(sum) : "w"(first), "w"(second))

#if HAS_DOTPROD
#define DOT_CHAR(sum, left, right) __asm__ ENCODED("0x4e809400", sum, left, right)
#define CHAR_BY_LANE(sum, left, lane, right) \
  IN_ORDER ENCODED("0x4f80e000 + (" #lane " & 1) * 0x200000 + (" #lane " >> 1) * 0x800", sum, right, left)
#else
#define DOT_CHAR(sum, left, right) { \
  short8 low, high; SMULL_LO(low, left, right); SMULL_HI(high, left, right); \
  sum += addp(saddlp(low), saddlp(high)); }
#define CHAR_BY_LANE(sum, left, lane, right) DOT_CHAR(sum, (int4)(left[lane]), right)
#endif

// Two rows of eight bytes by two columns of eight. The sums are in the order of the rows.
#if HAS_I8MM
#define SMMLA(sum, left, right) IN_ORDER ENCODED("0x4e80a400", sum, left, right)
#else
#define SMMLA(sum, left, right) { DOT_CHAR(sum, left.xxzz, right.xzxz); DOT_CHAR(sum, left.yyww, right.ywyw); }
#endif

#define DOT_SHORT(sum, left, right) { \
  const int8 products = CONVERT(AS(left, short8), int8) * CONVERT(AS(right, short8), int8); \
  sum += addp(products.lo, products.hi); }

#define IN_LINE static __attribute__((always_inline))
#define MUL_HI(N) \
  IN_LINE int##N mul_hi##N(int##N a, int##N b) { \
    return CONVERT(CONVERT(a, long##N) * CONVERT(b, long##N) >> 32, int##N); }
MUL_HI(2) MUL_HI(4)
#define IN_HALVES(name, T, N, HALF) \
  IN_LINE T##N name##N(T##N a, T##N b) { return (T##N)(name##HALF(a.lo, b.lo), name##HALF(a.hi, b.hi)); }
#define WIDER(name, T) IN_HALVES(name, T, 8, 4) IN_HALVES(name, T, 16, 8)
WIDER(high_mul, int) WIDER(scale_down, int) WIDER(max_float, float) WIDER(min_float, float)
IN_HALVES(mul_hi, int, 8, 4) IN_HALVES(mul_hi, int, 16, 8)  // WIDER would expand the name, a macro of PoCL's.

// Values plus a small offset, clamped to a `char` or a `uchar`.
#define NARROWING(T) \
  IN_LINE T##8 narrowed_##T##8(int8 values, short offset) { \
    const short8 shorts = (short8)(saturated_shorts(values.lo), saturated_shorts(values.hi)); \
    return saturated_##T##s(saturated_sum(shorts, (short8)(offset))); } \
  IN_LINE T##16 narrowed_##T##16(int16 values, short offset) { \
    return (T##16)(narrowed_##T##8(values.lo, offset), narrowed_##T##8(values.hi, offset)); }
NARROWING(char) NARROWING(uchar)

// 16 entries of a table of 256 bytes. `tbl` looks among 64, and gives zero for an index beyond them.
IN_LINE uchar16 look_up_quarters(global const uchar16_at* rows, uchar16 indices) {
  uchar16 found = 0;
#pragma unroll
  for (int row = 0; row < 16; row += 4)
    found |= tbl(rows[row], rows[row + 1], rows[row + 2], rows[row + 3], indices ^ (uchar)(16 * row));
  return found;
}
#endif
