// The clock, and ways to wait. Where the machine is unknown, they do nothing.

#ifndef HAS_CLOCK
#define HAS_CLOCK 1
#endif

#if HAS_CLOCK && defined(__x86_64__)
static ulong ticks(void) { return __builtin_readcyclecounter(); }
static ulong ticks_per_us(void) { return 2500; }  // Near enough for time-outs.
static void relax(void) { __builtin_ia32_pause(); }
#elif HAS_CLOCK && defined(__aarch64__)
#define SYSTEM_REGISTER(name) ({ ulong value; __asm__ volatile("mrs %0, " name : "=r"(value)); value; })
static ulong ticks(void) { return SYSTEM_REGISTER("cntvct_el0"); }
static ulong ticks_per_us(void) { return SYSTEM_REGISTER("cntfrq_el0") / 1000000; }
static void relax(void) { __asm__ volatile("isb"); }
#else
static ulong ticks(void) { return 0; }
static ulong ticks_per_us(void) { return 1; }
static void relax(void) {}
#endif

#if defined(__linux__) && defined(__x86_64__)
enum { SCHED_YIELD = 24, NANOSLEEP = 35, GETCPU = 309 };
static void system_call(long number, long argument) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(argument), "S"(0L), "d"(0L) : "rcx", "r11", "memory");
}
#define CODE_ADDRESS(function) ({ ulong address; __asm__("lea " #function "(%%rip), %0" : "=r"(address)); address; })
#elif defined(__linux__) && defined(__aarch64__)
enum { SCHED_YIELD = 124, NANOSLEEP = 101, GETCPU = 168 };
static void system_call(long number, long argument) {
  __asm__ volatile("mov x8, %0\n mov x0, %1\n mov x1, 0\n mov x2, 0\n svc 0"
                   : : "r"(number), "r"(argument) : "x0", "x1", "x2", "x8", "memory");
}
#define CODE_ADDRESS(function) ({ ulong address; \
  __asm__("adrp %0, " #function "\n add %0, %0, :lo12:" #function : "=r"(address)); address; })
#else
enum { SCHED_YIELD, NANOSLEEP, GETCPU };
static void system_call(long number, long argument) { relax(); }
#define CODE_ADDRESS(function) 0
#endif

// For the host's thread to call; 0 unless such a call has passed its trial.
#define ADDRESS_OF(function) (HAS_HOST_CALL ? CODE_ADDRESS(function) : 0)

static uint this_core(void) {
  uint core = 0;
  system_call(GETCPU, (long)&core);
  return core;
}

static void nap(void) {
  const long seconds_and_nanoseconds[2] = {0, 20000};
  system_call(NANOSLEEP, (long)seconds_and_nanoseconds);
}

static ulong us_since(ulong start) { return (ticks() - start) / ticks_per_us(); }

// One turn of a wait that began at `start`. On a busy machine, whoever is waited for may need this core.
static void back_off(ulong start) {
  const ulong us = us_since(start);
  if (us < 20) relax();
  else if (us < 1000) system_call(SCHED_YIELD, 0);
  else nap();
}

// For all that a kernel calls. PoCL compiles a kernel's own body three times, and PoCL 5 aborts on assembly in it.
#define ONCE static __attribute__((noinline))
