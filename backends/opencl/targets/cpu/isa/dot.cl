// Integer multiply-adds on `int` vectors of LANES lanes. Each lane of `left` and `right` holds two 16-bit
// values or four bytes, and their products are added to the same lane of `sum`. Weights, on the right, are signed.
// Assembly keeps each product next to its sum; left to itself, the compiler runs out of registers.

#if (LANES == 16 && defined(__AVX512BW__)) || (LANES == 8 && defined(__AVX2__))
#if LANES == 16 && HAS_VNNI
#define VNNI(op, sum, left, right) __asm__(op " %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right))
#elif LANES == 8 && __clang_major__ >= 12 && HAS_VNNI
#define VNNI(op, sum, left, right) __asm__("%{vex%} " op " %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right))
#else
#define DOT_SHORT(sum, left, right) { \
  __typeof__(sum) products; \
  __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(left), "v"(right)); }
#endif
#elif LANES == 4 && defined(__SSE2__) && !NEON
#define DOT_SHORT(sum, left, right) sum += __builtin_ia32_pmaddwd128(as_short8(left), as_short8(right))
#endif

#ifdef VNNI
#define DOT_SHORT(sum, left, right) VNNI("vpdpwssd", sum, left, right)
#define DOT_UCHAR(sum, left, right) VNNI("vpdpbusd", sum, left, right)
#endif

// The same in plain vector arithmetic.
#define CHAR_AT(word, n) (word << (24 - 8 * n) >> 24)
#define UCHAR_AT(word, n) (word >> (8 * n) & 255)
#define DOT_BYTES(AT, sum, left, right) \
  sum += AT(left, 0) * CHAR_AT(right, 0) + AT(left, 1) * CHAR_AT(right, 1) \
       + AT(left, 2) * CHAR_AT(right, 2) + AT(left, 3) * CHAR_AT(right, 3)
#ifndef DOT_SHORT
#define DOT_SHORT(sum, left, right) sum += (left << 16 >> 16) * (right << 16 >> 16) + (left >> 16) * (right >> 16)
#endif
#ifndef DOT_CHAR
#define DOT_CHAR(sum, left, right) DOT_BYTES(CHAR_AT, sum, left, right)
#endif
#ifndef DOT_UCHAR
#define DOT_UCHAR(sum, left, right) DOT_BYTES(UCHAR_AT, sum, left, right)
#endif

// A whole register, as values of each width.
typedef int int_register __attribute__((ext_vector_type(LANES)));
typedef short short_register __attribute__((ext_vector_type(2 * LANES)));
typedef char char_register __attribute__((ext_vector_type(4 * LANES)));
#define ADD_TO_EACH(T, words, number) AS(AS(words, T##_register) + (T)(number), int_register)

// Unsigned bytes times small signed ones. Each half of a lane keeps a 16-bit sum of its own two products.
#if (LANES == 16 && defined(__AVX512BW__)) || (LANES == 8 && defined(__AVX2__))
#define DOT_IN_HALVES(sum, left, right) { \
  int_register products; \
  __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(left), "v"(right)); }
#define add_halves(halves) ({ \
  int_register whole; \
  __asm__("vpmaddwd %2, %1, %0" : "=v"(whole) : "v"(halves), "v"((int_register)(0x10001))); whole; })
#else
#define DOT_IN_HALVES DOT_UCHAR
#define add_halves(whole) (whole)
#endif

#define DOT_FLOAT(sum, left, right) sum += left * right

// The 64-bit products of the even lanes. Given them as `long`s, the compiler may take three multiplications.
#define EVEN_LANES(N, WIDE, body) \
  static __attribute__((always_inline)) WIDE multiply_even_lanes##N(int##N left, int##N right) { \
    WIDE product; body; return product; }
#define AS_LONGS(WIDE) product = (AS(left, WIDE) << 32 >> 32) * (AS(right, WIDE) << 32 >> 32)
#define BY_PMULDQ __asm__("vpmuldq %2, %1, %0" : "=v"(product) : "v"(left), "v"(right))
EVEN_LANES(2, long, AS_LONGS(long))
#ifdef __AVX2__
EVEN_LANES(4, long2, BY_PMULDQ)
EVEN_LANES(8, long4, BY_PMULDQ)
#else
EVEN_LANES(4, long2, AS_LONGS(long2))
EVEN_LANES(8, long4, AS_LONGS(long4))
#endif
#ifdef __AVX512BW__
__attribute__((min_vector_width(512))) EVEN_LANES(16, long8, BY_PMULDQ)
#else
EVEN_LANES(16, long8, product.lo = multiply_even_lanes8(left.lo, right.lo);
                      product.hi = multiply_even_lanes8(left.hi, right.hi))
#endif
