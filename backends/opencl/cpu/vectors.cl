// Vector operations in the compiler's own terms. PoCL's built-in functions are real calls, up to 9 times slower.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma clang diagnostic ignored "-Weverything"

// `float8_at` is a `float8` at any address, in memory that may also be used as another type.
#define ANYWHERE(T) typedef T T##_at __attribute__((aligned(1), may_alias));
#define AT_EVERY_WIDTH(T) \
  typedef T T##32 __attribute__((ext_vector_type(32))); \
  ANYWHERE(T) ANYWHERE(T##2) ANYWHERE(T##4) ANYWHERE(T##8) ANYWHERE(T##16) ANYWHERE(T##32)
AT_EVERY_WIDTH(char) AT_EVERY_WIDTH(short) AT_EVERY_WIDTH(int) AT_EVERY_WIDTH(long)
AT_EVERY_WIDTH(uchar) AT_EVERY_WIDTH(ushort) AT_EVERY_WIDTH(uint) AT_EVERY_WIDTH(float)
#ifdef cl_khr_fp64
AT_EVERY_WIDTH(double)
#endif

#define AS __builtin_astype
#define CONVERT __builtin_convertvector
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define SHUFFLE __builtin_shufflevector

#if __has_builtin(__builtin_elementwise_roundeven)
#define FLOOR __builtin_elementwise_floor
#define CEIL __builtin_elementwise_ceil
#define RINT __builtin_elementwise_roundeven
#define TRUNC __builtin_elementwise_trunc
#define FABS __builtin_elementwise_abs
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#else
#define FLOOR floor
#define CEIL ceil
#define RINT rint
#define TRUNC trunc
#define FABS fabs
#define MIN(a, b) (a > b ? b : a)
#define MAX(a, b) (a < b ? b : a)
#endif

// A NaN on the left goes through. With AVX-512 the compiler would take a comparison and a blend for each.
#ifdef __AVX512BW__
#define MIN_FLOAT16(a, b) __builtin_ia32_minps512(b, a, 4)
#define MAX_FLOAT16(a, b) __builtin_ia32_maxps512(b, a, 4)
#else
#define MIN_FLOAT16(a, b) (a > b ? b : a)
#define MAX_FLOAT16(a, b) (a < b ? b : a)
#endif

// Loops come as they should run. Leaving them alone also shortens the compile.
#define AS_WRITTEN _Pragma("clang loop unroll(disable) vectorize(disable) interleave(disable)")

// Compilers split 512-bit vectors in two unless a function asks for them.
#ifdef __AVX512BW__
#define STEP static __attribute__((noinline, min_vector_width(512)))
#else
#define STEP static __attribute__((noinline))
#endif

// 16 entries of a table of 256 bytes, each in the low byte of its lane. The table is four registers.
#ifdef __AVX512BW__
static __attribute__((always_inline, min_vector_width(512)))
int16 look_up_words(global const int16_at* table, int16 indices) {
  const int16 word = indices >> 2;
  const int16 low = __builtin_ia32_vpermi2vard512(table[0], word, table[1]);
  const int16 high = __builtin_ia32_vpermi2vard512(table[2], word, table[3]);
  return __builtin_ia32_prorvd512(indices > 127 ? high : low, indices << 3);
}
#else
static int16 look_up_words(global const int16_at* table, int16 indices) {
  int16 found = 0;
  for (int lane = 0; lane < 16; lane++) found[lane] = ((global const uchar*)table)[indices[lane]];
  return found;
}
#endif

// The same with narrower registers. `rows` is [8][2][16]: for each half of the table its first 16 entries, then
// each further 16 XORed with those before. An entry is the XOR of its column in the rows up to its own.
#ifdef __AVX2__
#define TWICE 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
static __attribute__((always_inline)) uchar16 look_up_bytes(global const uchar* rows, uchar16 indices) {
  // A shuffle gives zero for a negative index: one that belongs to the other half, or to an earlier row.
  long4 both = AS(SHUFFLE(indices, indices, TWICE, TWICE), long4);
  char32 rest = AS(both ^ (long4)((long2)(0), (long2)(0x8080808080808080UL)), char32), found = 0;
#pragma unroll
  for (int row = 0; row < 8; row++) {
    found ^= __builtin_ia32_pshufb256(((global const char32_at*)rows)[row], rest);
    __asm__("vpsubsb %3, %2, %0" : "=x"(rest), "+x"(found) : "x"(rest), "x"((char32)(16)));
  }
  return AS(found.lo ^ found.hi, uchar16);
}
#else
static uchar16 look_up_bytes(global const uchar* rows, uchar16 indices) {
  uchar16 found = 0;
  for (int lane = 0; lane < 16; lane++)
    for (int row = 0; row <= indices[lane] / 16 % 8; row++)
      found[lane] ^= rows[row * 32 + indices[lane] / 128 * 16 + indices[lane] % 16];
  return found;
}
#endif
