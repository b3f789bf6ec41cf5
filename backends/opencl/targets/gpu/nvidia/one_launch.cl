// How the work-groups of one launch get through all steps together without ever hanging.
//
// A roll call first finds the groups that are resident; only those take tiles. Tiles are dealt out in turn,
// and a tile waits only for tiles of earlier steps, which resident groups hold. Every wait is bounded too.
//
// `Progress` and `Tally` are declared before this file.

#define CLOSED 0x40000000u
#define GAVE_UP 0x80000000u
#define ROLL_CALL_POLLS 256
#define MOST_POLLS (1 << 26)  // About half a minute.

// The last two warps keep in touch with other groups: they are the likeliest to have no sums to do.
#define SIGNALLER (GROUP_SIZE - 32)
#define WATCHER (GROUP_SIZE - 64)

INLINE uint acquire(global uint* address) {
  uint value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

// Adds the time since tiles were last finished to a step, whose `clock` is its number plus one. 0 is the start.
INLINE void tally(global Progress* progress, int clock, ulong tiles) {
  ulong now, before;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) :: "memory");
  asm volatile("atom.relaxed.gpu.global.max.u64 %0, [%1], %2;" : "=l"(before) : "l"(&progress->last_tick), "l"(now) : "memory");
  if (!clock) return;
  global Tally* own = (global Tally*)(progress + 1) + (clock - 1);
  const ulong elapsed = before && now > before ? now - before : 0;
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" :: "l"(&own->ticks), "l"(elapsed) : "memory");
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" :: "l"(&own->tiles), "l"(tiles) : "memory");
}

INLINE uint peek(global uint* address) { return *(volatile global uint*)address; }

// This group's number, and how many groups take part. A group that comes too late gets no number.
INLINE int2 roll_call(global Progress* progress, int timed) {
  const uint number = atomic_inc(&progress->arrived), all = get_num_groups(0);
  if (number & CLOSED) return (int2)(-1, 0);
  if (timed && number == 0) tally(progress, 0, 0);
  uint seen = number + 1;
  for (int polls = 0; seen < all && polls < ROLL_CALL_POLLS; polls++) seen = peek(&progress->arrived);
  if (seen == all) return (int2)(number, all);
  seen = atomic_or(&progress->arrived, CLOSED);
  if (!(seen & CLOSED)) atomic_xchg(&progress->members, seen);
  for (int polls = 0; polls < MOST_POLLS; polls++) {
    const uint members = peek(&progress->members);
    if (members) return (int2)(number, members);
  }
  atomic_or(&progress->finished, GAVE_UP);
  return (int2)(-1, 0);
}

INLINE int2 join(global Progress* progress, int timed, local int2* notice) {
  if (get_local_id(0) == 0) *notice = roll_call(progress, timed);
  barrier(CLK_LOCAL_MEM_FENCE);
  const int2 roll = *notice;
  barrier(CLK_LOCAL_MEM_FENCE);
  return roll;
}

INLINE void watch_tiles(global Progress* progress, uint count) {
  if (get_local_id(0) == WATCHER) {
    int polls = 0;
    #pragma unroll 1
    while (acquire(&progress->finished) < count && ++polls < MOST_POLLS) {}
    if (polls == MOST_POLLS) atomic_or(&progress->finished, GAVE_UP);  // This ends every wait.
  }
}

INLINE void await_tiles(global Progress* progress, uint count) {
  watch_tiles(progress, count);
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Follows a barrier, so it publishes what the whole group has written.
INLINE void finish_tiles(global Progress* progress, uint count, int clock) {
  if (get_local_id(0) == SIGNALLER && count) {
    asm volatile("red.release.gpu.global.add.u32 [%0], %1;" :: "l"(&progress->finished), "r"(count) : "memory");
    if (clock) tally(progress, clock, count);
  }
}

// Whether a jump is taken. It counts as a tile of each group, so that none changes the flag before all have read it.
INLINE bool jumps(global Progress* progress, uint ready, global const int* flag, int clock, local int* notice) {
  await_tiles(progress, ready);
  if (get_local_id(0) == 0) *notice = peek((global uint*)flag) && !(peek(&progress->finished) & GAVE_UP);
  barrier(CLK_LOCAL_MEM_FENCE);
  const bool is_taken = *notice;
  barrier(CLK_LOCAL_MEM_FENCE);
  finish_tiles(progress, 1, clock);
  return is_taken;
}

// The last group to leave tells the host how the run went (1 well, 2 timed out) and resets the counters.
INLINE void leave(global Progress* progress, global uint* status) {
  if (get_local_id(0) != SIGNALLER) return;
  uint before;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(&progress->left) : "memory");
  if (before + 1 < get_num_groups(0)) return;
  const uint finished = peek(&progress->finished), verdict = finished & GAVE_UP ? 2 : 1;
  progress->stamp += finished + 1;
  progress->finished = progress->arrived = progress->members = progress->left = 0;
  asm volatile("st.release.sys.global.u32 [%0], %1;" :: "l"(status), "r"(verdict) : "memory");
}
