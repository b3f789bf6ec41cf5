// Mail, as in mail.py. A value and its stamp are one word, so neither side needs a fence.
INLINE ulong stamped(uint value, uint stamp) { return as_ulong((uint2)(value, stamp)); }

INLINE void post1(global long* place, uint value, uint stamp) {
  asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" :: "l"(place), "l"(stamped(value, stamp)) : "memory");
}

INLINE void post2(global long* place, uint first, uint second, uint stamp) {
  asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};"
               :: "l"(place), "l"(stamped(first, stamp)), "l"(stamped(second, stamp)) : "memory");
}

INLINE ulong2 peek_mail1(global const long* place) {
  ulong word;
  asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(word) : "l"(place) : "memory");
  return word;
}

INLINE ulong2 peek_mail2(global const long* place) {
  ulong first, second;
  asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];" : "=l"(first), "=l"(second) : "l"(place) : "memory");
  return (ulong2)(first, second);
}

INLINE uint is_late(ulong2 mail, uint stamp) { return (as_uint4(mail).y ^ stamp) | (as_uint4(mail).w ^ stamp); }

INLINE bool keeps_waiting(global Progress* progress, int polls) {
  if (polls % 1024) return true;
  if (polls == MOST_POLLS) atomic_or(&progress->finished, GAVE_UP);
  return !(peek(&progress->finished) & GAVE_UP);
}
