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
// The table has four bits for each class of value: an infinity becomes the greatest float, and others stay.
#define FINITE_FLOAT16(a) __builtin_ia32_fixupimmps512_mask(a, a, (int16)(0x00ef0000), 0, -1, 4)
#else
#define MIN_FLOAT16(a, b) (a > b ? b : a)
#define MAX_FLOAT16(a, b) (a < b ? b : a)
#endif

// Only AVX-512 can round down without a change of mode.
#ifdef __AVX512BW__
#define ROUND_DOWN 9
#define FLOORED_FMA16(a, b, c) AS(__builtin_ia32_vfmaddps512_mask(a, b, c, -1, ROUND_DOWN), float16)
#define FLOOR_TO_INT16(a) __builtin_ia32_cvtps2dq512_mask(a, (int16)(0), -1, ROUND_DOWN)
#endif

// By way of a variable, since PoCL's vector forms take it that an address is aligned to 16 bytes.
#define HALVES(N) \
  static float##N load_halves##N(ushort##N bits) { return vload_half##N(0, (private half*)&bits); } \
  static ushort##N to_halves##N(float##N values) { \
    ushort##N bits; vstore_half##N(values, 0, (private half*)&bits); return bits; }
HALVES(2) HALVES(4) HALVES(8) HALVES(16)

// On x86 the compiler takes PoCL's wider conversions apart, lane by lane. On Arm they are calls.
#define from_halves2 load_halves2
#ifdef __aarch64__
float4 from_halves4(ushort4) __asm__("llvm.aarch64.neon.vcvthf2fp");
#else
#define from_halves4 load_halves4
#endif
#define WIDEN_HALVES(N, bits) ({ float##N wide; __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "v"(bits)); wide; })
#ifdef __AVX512BW__
#define from_halves8(bits) WIDEN_HALVES(8, bits)
#define from_halves16(bits) WIDEN_HALVES(16, bits)
#elif defined(__F16C__)
#define from_halves8(bits) WIDEN_HALVES(8, bits)
#define from_halves16(bits) (float16)(from_halves8((bits).lo), from_halves8((bits).hi))
#elif defined(__aarch64__)
#define from_halves8(bits) (float8)(from_halves4((bits).lo), from_halves4((bits).hi))
#define from_halves16(bits) (float16)(from_halves8((bits).lo), from_halves8((bits).hi))
#else
#define from_halves8 load_halves8
#define from_halves16 load_halves16
#endif

// Loops come as they should run. Leaving them alone also shortens the compile.
#define AS_WRITTEN _Pragma("clang loop unroll(disable) vectorize(disable) interleave(disable)")

// Compilers split 512-bit vectors in two unless a function asks for them.
#ifdef __AVX512BW__
#define STEP static __attribute__((noinline, min_vector_width(512)))
#else
#define STEP static __attribute__((noinline))
#endif
