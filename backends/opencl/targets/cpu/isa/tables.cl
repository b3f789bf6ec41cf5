// Look-ups in a table of 256 bytes, without a load for each lane.

#if HAS_VBMI
typedef uchar uchar64 __attribute__((ext_vector_type(64)));
ANYWHERE(uchar64)
#define WIDE static __attribute__((always_inline, min_vector_width(512)))
#define OF_TWO(op, result, left, right) __asm__(op " %2, %1, %0" : "=v"(result) : "v"(left), "v"(right))

// Four vectors, clamped to bounds that fit a `char` or a `uchar`, as bytes in order.
#define PACK(name, saturate, sign) \
  WIDE uchar64 name(int16 a, int16 b, int16 c, int16 d, int low, int high) { \
    OF_TWO("vpackssdw", a, a, b); \
    OF_TWO("vpackssdw", c, c, d); \
    OF_TWO(saturate, a, a, c); \
    OF_TWO("vpmax" sign "b", a, a, (uchar64)((uchar)low)); \
    OF_TWO("vpmin" sign "b", a, a, (uchar64)((uchar)high)); \
    return AS(SHUFFLE(a, a, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), uchar64); }
PACK(pack_chars, "vpacksswb", "s")
PACK(pack_uchars, "vpackuswb", "u")

WIDE uchar64 look_up_64(global const uchar64_at* table, uchar64 indices) {
  uchar64 low = indices, high = indices;
  __asm__("vpermi2b %2, %1, %0" : "+v"(low) : "v"(table[0]), "v"(table[1]));
  __asm__("vpermi2b %2, %1, %0" : "+v"(high) : "v"(table[2]), "v"(table[3]));
  return indices > (uchar)127 ? high : low;
}
#endif

// 16 entries, each in the low byte of its lane. The table is four registers.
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
